#!/bin/sh
# Usage: run.sh DATA_DIRECTORY [OPTIONS OF minio server]
# Runs MinIO so that an acknowledged object is on disk, and a deleted one leaves it in seconds.
set -eu
if [ -e "$1/filerldb2" ]; then
    echo "$1 holds SeaweedFS data. Restore a backup of the bucket into an empty volume." >&2
    exit 1
fi
# MinIO syncs each file, but without the first of these not the rename that makes it an object.
export MINIO_FS_OSYNC=on MINIO_UPDATE=off MINIO_BROWSER=off
# MinIO moves a deleted object into this directory, and keeps it there for five minutes.
while sleep 2; do rm -rf "$1"/.minio.sys/tmp/.trash/* || true; done &
exec minio server "$@"
