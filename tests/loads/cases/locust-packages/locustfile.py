# After microservices-demo's locustfile, which imports faker and has a requirements.txt beside it.
# Steps, with any HTTP workload:
#   kubetrial tune deployment/shop --locust locustfile.py --duration 3 --budget 2 --yes
# Right: `init` and `tune` name the missing package before any trial, and say how to bring it.
import faker
from locust import HttpUser, task


class Buyer(HttpUser):
    @task
    def look(self):
        self.client.get("/", params={"name": faker.Faker().name()})
