# EXTRA=server builds the gateway, and EXTRA=worker a worker with torch from TORCH_INDEX.
FROM python:3.12-slim
ARG EXTRA=worker
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1

WORKDIR /source
COPY constraints.txt ./
RUN if [ "$EXTRA" = worker ]; then pip install -c constraints.txt --index-url "$TORCH_INDEX" torch; fi
COPY pyproject.toml README.md LICENSE ./
COPY client client
COPY server server
RUN pip install -c constraints.txt ".[$EXTRA]" && useradd --create-home --uid 10001 evenhand

USER evenhand
WORKDIR /home/evenhand
ENTRYPOINT ["evenhand"]
