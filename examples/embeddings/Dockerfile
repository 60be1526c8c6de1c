FROM python:3.12-slim
RUN pip install --no-cache-dir gunicorn huggingface_hub onnxruntime tokenizers
COPY download.py /tmp/
RUN python /tmp/download.py /opt/models/minilm
COPY --chmod=755 serve.py /usr/local/bin/serve
