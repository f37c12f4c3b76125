# The three servers, the libraries that they load, and root certificates. No shell.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package catalog-controller --package catalog-webhook --package catalog-operator
RUN set -eu; \
    for name in controller webhook operator; do \
        install -D "target/release/catalog-$name" "/image/usr/local/bin/catalog-$name"; \
        for library in $(ldd "target/release/catalog-$name" | grep -o '/[^ ]*'); do \
            install -D "$library" "/image$library"; \
        done; \
    done; \
    install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt; \
    install -D -m 644 LICENSE /image/usr/share/doc/service-catalog/LICENSE; \
    echo 'hosts: files dns' > /image/etc/nsswitch.conf

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin
USER 65532:65532
CMD ["catalog-controller"]
