FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o /out/duemq ./cmd/duemq && mkdir /out/empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/duemq /usr/bin/duemq
# A new volume takes its owner from the image.
COPY --from=build --chown=65532:65532 /out/empty /data
COPY --from=build --chown=65532:65532 /out/empty /tmp
USER 65532:65532
ENV PATH=/usr/bin DUEMQ_DATA_DIR=/data DUEMQ_AMQP_ADDR=:5672 DUEMQ_HTTP_ADDR=:15672
VOLUME /data
EXPOSE 5672 15672
HEALTHCHECK --interval=10s --timeout=20s --start-period=1m CMD ["duemq", "ready"]
ENTRYPOINT ["duemq"]
CMD ["serve"]
