//! Certificates for tests/tools/tls_server.cjs and its clients.

/// Makes `ca`, `server` and `client`, each as a `.pem` and a `.key`.
pub const MAKE_CERTIFICATES: &str = "
    new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
        -subj /CN=$1 -keyout $1.key -out $1.pem \"${@:2}\"; }
    new ca; for name in server client; do
        new $name -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE \
            -addext subjectAltName=IP:127.0.0.1
    done";
