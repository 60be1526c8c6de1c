FROM golang:1.26 AS build
COPY main.go .
RUN CGO_ENABLED=0 go build -o /search main.go

FROM busybox:1.36
COPY --from=build /search /search
USER 65534
CMD ["/search"]
