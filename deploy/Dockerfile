# From the repository's root: docker build -f deploy/Dockerfile -t remit .
FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin remit && mkdir /data

# glibc, CA certificates and time zones, and no shell.
FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /src/target/release/remit /usr/local/bin/remit
COPY --from=build --chown=65532:65532 /data /var/lib/remit
# A number, which Kubernetes needs for runAsNonRoot.
USER 65532:65532
ENV REMIT_DATA_DIR=/var/lib/remit/data
VOLUME /var/lib/remit
EXPOSE 50051 50052 50053
ENTRYPOINT ["remit"]
CMD ["serve"]
