"""A certificate authority as `openssl req -x509` makes it: without a key usage extension."""

import subprocess


def create_plain_certificates(directory):
    """Write ca.crt, and tls.crt and tls.key for 127.0.0.1, to `directory`."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for options in (
        "-subj /CN=authority -keyout ca.key -out ca.crt",
        "-subj /CN=server -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        arguments = f"{command} {options}".split()
        subprocess.run(arguments, cwd=directory, check=True, capture_output=True)
