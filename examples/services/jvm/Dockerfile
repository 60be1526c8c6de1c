FROM eclipse-temurin:17-jdk AS build
COPY Orders.java .
RUN javac -d /app Orders.java

FROM eclipse-temurin:17-jre
COPY --from=build /app /app
USER 65534
CMD ["java", "-cp", "/app", "Orders"]
