"""Each user asks for one invoice a second, so `--users 20` is the load of load.js."""

from locust import HttpUser, constant_throughput, task

ORDER = {f"product-{line * 7}": 1 + line % 5 for line in range(200)}


class Customer(HttpUser):
    """A customer who keeps placing the same large order."""

    host = "http://invoices"
    wait_time = constant_throughput(1)

    @task
    def invoice(self) -> None:
        self.client.post("/invoices", json=ORDER)
