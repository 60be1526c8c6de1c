FROM python:3.12-slim
RUN pip install --no-cache-dir scikit-learn
COPY train.py /tmp/
RUN python /tmp/train.py /opt/models
COPY --chmod=755 serve.py /usr/local/bin/serve
