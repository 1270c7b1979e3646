# The examples' S3 store: docker build -t voxskim-store deploy/store
# MinIO no longer publishes images. This is conda-forge's build, which the tests also use.
FROM docker.io/mambaorg/micromamba:2
USER root
RUN micromamba create -y -q -p /opt/minio -c conda-forge --override-channels minio-server \
    && install -d -o 1000 -g 1000 /data
COPY run.sh /run.sh
ENV PATH=/opt/minio/bin:$PATH HOME=/tmp
USER 1000:1000
ENTRYPOINT ["sh", "/run.sh"]
