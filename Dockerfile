FROM rust:1.95-alpine AS build
RUN apk add --no-cache musl-dev
WORKDIR /src
COPY . .
RUN cargo build --profile dist --locked

# The binary is static, and takes the API server's CA from its ServiceAccount.
FROM scratch
COPY --from=build /src/target/dist/linode-migrate /linode-migrate
COPY LICENSE /LICENSE
USER 65532:65532
ENTRYPOINT ["/linode-migrate"]
