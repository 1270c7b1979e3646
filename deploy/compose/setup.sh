#!/bin/sh
# Creates the Compose stack's secrets in the current directory, and renews its certificate.
set -eu
umask 022 # The containers have different users. Only they mount this volume.
new_key="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc"

for name in VOXSKIM_SERVICE_KEYS VOXSKIM_AUDIT_KEYS VOXSKIM_JWT_KEY VOXSKIM_S3_SECRET_KEY postgres; do
    [ -s $name ] || openssl rand -hex 32 > $name
done
[ -s VOXSKIM_DATABASE_URL ] ||
    echo "postgresql://postgres:$(cat postgres)@postgres/postgres" > VOXSKIM_DATABASE_URL

if [ ! -e ca.crt ]; then
    rm -f tls.crt
    openssl ecparam -genkey -name prime256v1 -noout > tls.key
    openssl req -x509 $new_key -days 7300 -subj "/CN=voxskim authority" \
        -addext keyUsage=keyCertSign -keyout ca.key -out ca.crt
fi

# Only the certificate changes, by a rename, so a service never reads a mismatched pair.
if [ ! -e tls.crt ] || ! openssl x509 -in tls.crt -noout -checkend $((90 * 86400)) > /dev/null; then
    names=DNS:localhost,DNS:catalog,DNS:ingest,DNS:features,DNS:training,DNS:scoring,DNS:transcription
    openssl req -x509 -new -key tls.key -CA ca.crt -CAkey ca.key -days 365 -subj /CN=voxskim \
        -addext "subjectAltName=$names" -addext basicConstraints=CA:FALSE -out renewed.crt
    cat ca.crt >> renewed.crt
    mv renewed.crt tls.crt
fi
