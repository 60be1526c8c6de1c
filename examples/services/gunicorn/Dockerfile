FROM python:3.11-slim
WORKDIR /app
COPY requirements.txt .
RUN pip install --no-cache-dir -r requirements.txt
COPY invoices.py .
USER 65534
CMD ["gunicorn", "--bind=:8000", "invoices:app"]
