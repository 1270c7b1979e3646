# From the repository's root: docker build -f deploy/Dockerfile -t voxskim .
ARG BASE=docker.io/library/python:3.14-slim-trixie

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY services services
RUN pip install --no-cache-dir --target /tools uv \
    && /tools/bin/uv pip install --no-cache --compile-bytecode --python "$(command -v python)" \
        --prefix /install --constraints requirements.lock ".[cluster]"
# --build-arg GPU=true adds the CUDA library that CTranslate2 loads, for transcription.gpu.
ARG GPU=false
RUN if [ "$GPU" = true ]; then /tools/bin/uv pip install --no-cache --python "$(command -v python)" \
        --prefix /install nvidia-cublas-cu12; fi

FROM ${BASE}
# Not a virtual environment: KubeRay starts Ray in a login shell, which resets PATH.
COPY --from=build /install /usr/local
# The standard library comes uncompiled, and a read-only root would compile it at every start.
RUN python -m compileall -q -x 'site-packages|/tests?/' "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && useradd --uid 10001 --create-home voxskim \
    && mkdir -p /opt/voxskim/models
RUN find /usr/local/lib -type d -path '*/nvidia/*/lib' > /etc/ld.so.conf.d/nvidia.conf && ldconfig
# --build-arg MODELS=true puts the neural models in the image, for the chart's models.source=image.
# --build-arg WHISPER=small adds that transcription model to them.
ARG MODELS=false
ARG WHISPER=
RUN if [ "$MODELS" = true ]; then voxskim models fetch /opt/voxskim/models ${WHISPER:+--whisper "$WHISPER"} \
    && chmod -R a+rX /opt/voxskim; fi
# Work is spread over processes. A library would start a thread for each core of the node.
ENV OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
USER 10001:10001
WORKDIR /home/voxskim
ENTRYPOINT ["voxskim"]
CMD ["--help"]
