"""A token issuer of the tests' own, with its JWKS on loopback."""

import base64
import hmac
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

ISSUER, AGENTS, APPROVERS = "https://login.example", "gateway", "gateway-approvals"
RSA_KEY = rsa.generate_private_key(65537, 2048)


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


def pem(key):
    return key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def jwk(key, kid, **more):
    algorithm = jwt.get_algorithm_by_name("RS256" if isinstance(key, rsa.RSAPrivateKey) else "ES256")
    return algorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": kid} | more


def claims(**changes):
    usual = {"iss": ISSUER, "aud": AGENTS, "exp": int(time.time()) + 86400}
    usual |= {"sub": "sam", "roles": ["support"], "tenant": "acme"}
    return {name: value for name, value in (usual | changes).items() if value is not None}


def token(key=RSA_KEY, algorithm="RS256", kid="one", header=None, **changes):
    return jwt.encode(
        claims(**changes),
        jwt.Key.load(key, algorithm),
        headers=(header or {}) | ({"kid": kid} if kid else {}),
    )


def bearer(credential):
    return {"authorization": f"Bearer {credential}"}


def handmade(header, payload, secret=None):
    """A token that PyJWT would refuse to write."""

    def part(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

    signed = f"{part(json.dumps(header).encode())}.{part(json.dumps(payload).encode())}"
    return f"{signed}.{part(hmac.digest(secret.encode(), signed.encode(), 'sha256')) if secret else ''}"


def bad_credentials(**good):
    """Headers by name, each one fault away from a token with these claims."""
    stranger = new_key()
    head, _, signature = token(**good).split(".")
    tokens = {
        "expired": token(**good | {"exp": int(time.time()) - 1}),
        "endless": token(**good | {"exp": None}),
        "early": token(**good | {"nbf": int(time.time()) + 3600}),
        "wrong audience": token(**good | {"aud": "billing"}),
        "no audience": token(**good | {"aud": None}),
        "wrong issuer": token(**good | {"iss": ISSUER[:-1]}),
        "no issuer": token(**good | {"iss": None}),
        "no subject": token(**good | {"sub": None}),
        "unsigned": handmade({"alg": "none", "kid": "one"}, claims(**good)),
        "unsigned, in capitals": handmade({"alg": "NONE"}, claims(**good)),
        "signature cut off": token(**good).rpartition(".")[0] + ".",
        "public key as secret": handmade({"alg": "HS256", "kid": "one"}, claims(**good), pem(RSA_KEY)),
        "odd header": handmade({"alg": ["RS256"], "kid": "one"}, claims(**good)),
        "edited": f"{head}.{token(**good | {'sub': 'root'}).split('.')[1]}.{signature}",
        "another signer": token(stranger, "ES256", **good),
        "brings its own key": token(stranger, "ES256", None, {"jwk": jwk(stranger, "x")}, **good),
        "not a token": "a.b.c",
    }
    others = {"missing": {}, "another scheme": {"authorization": f"Basic {token(**good)}"}}
    return others | {name: bearer(text) for name, text in tokens.items()}


class Issuer:
    """Serves `keys`. It answers `status`, and not at all while `answering` is clear."""

    def __init__(self):
        self.keys, self.status, self.fetches = [jwk(RSA_KEY, "one")], 200, 0
        self.answering = threading.Event()
        self.answering.set()
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                issuer.fetches += 1
                issuer.answering.wait(30)
                self.send_response(issuer.status)
                self.end_headers()
                self.wfile.write(json.dumps({"keys": issuer.keys}).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # a client that gave up
        self.url = f"http://127.0.0.1:{self._server.server_port}/jwks"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()
