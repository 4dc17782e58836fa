FROM rust:1.96-bookworm AS build
RUN rustup target add wasm32-unknown-unknown
WORKDIR /src
COPY . .
RUN ./dev build

FROM debian:bookworm-slim
# For https:// and oci:// sources.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/berth /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["berth"]
CMD ["run"]
