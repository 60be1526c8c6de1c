FROM python:3.12-slim
COPY requirements.txt download.py /tmp/
RUN pip install --no-cache-dir --requirement /tmp/requirements.txt
RUN python /tmp/download.py /opt/models/minilm
COPY --chmod=755 serve.py /usr/local/bin/serve
