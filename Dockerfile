# docker build --target cpu -t sonoskill .
# docker build --target cuda -t sonoskill:cuda .

FROM python:3.14-slim AS wheel
WORKDIR /source
COPY . .
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel .

FROM python:3.14-slim AS base
RUN useradd --create-home --uid 10001 sonoskill \
    && install --directory --owner sonoskill --mode 700 /data/sonoskill
# The history, the rooms' checks and the pseudonym key.
ENV XDG_DATA_HOME=/data
VOLUME /data/sonoskill
COPY --from=wheel /wheel /wheel
RUN pip install --no-cache-dir /wheel/*.whl
WORKDIR /home/sonoskill
EXPOSE 8000/tcp 8001/udp
HEALTHCHECK --interval=10s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["sonoskill"]

# NVIDIA's libraries come as wheels, so the host needs only its driver.
FROM base AS cuda
RUN pip install --no-cache-dir "$(echo /wheel/*.whl)[cuda]"
USER 10001
CMD ["serve", "--host", "0.0.0.0", "--device", "cuda"]

FROM base AS cpu
USER 10001
CMD ["serve", "--host", "0.0.0.0", "--device", "cpu"]
