"""A throwaway certificate authority."""

import ssl

from .network import shell

NEW = [
    "openssl",
    "req",
    "-x509",
    "-days",
    "2",
    "-nodes",
    "-newkey",
    "ec",
    "-pkeyopt",
    "ec_paramgen_curve:P-256",
]


class Authority:
    def __init__(self, folder, name):
        self.folder, self.name = folder, name
        self.file, self.key = folder / f"{name}.pem", folder / f"{name}.key"
        usage = "keyUsage=critical,keyCertSign"
        shell(*NEW, "-subj", f"/CN={name}", "-addext", usage, "-out", self.file, "-keyout", self.key)
        self.file.chmod(0o644)
        self.context = ssl.create_default_context(cafile=self.file)

    def issue(self, address):
        """The files of a certificate for this IPv4 address or name, and of its key."""
        form = "IP" if address[-1].isdigit() else "DNS"
        certificate, key = (self.folder / f"{self.name}-{address}.{kind}" for kind in ("pem", "key"))
        shell(
            *NEW,
            *("-subj", "/CN=host", "-CA", self.file, "-CAkey", self.key, "-out", certificate, "-keyout", key),
            *("-addext", f"subjectAltName={form}:{address}", "-addext", "basicConstraints=CA:FALSE"),
        )
        certificate.chmod(0o644)
        return certificate, key

    def serving(self, address):
        """The settings with which a server or a worker shows such a certificate."""
        return dict(zip(("PADDOCK_TLS_CERTIFICATE", "PADDOCK_TLS_KEY"), self.issue(address), strict=True))
