"""Prices an order, and returns its invoice."""

from decimal import Decimal

from flask import Flask, request

PRICES = {f"product-{number}": Decimal(number * 7919 % 10_000) / 100 for number in range(5_000)}
TAX = Decimal("1.2")
CENT = Decimal("0.01")

app = Flask(__name__)


@app.get("/healthz")
def health() -> str:
    return "ok"


@app.post("/invoices")
def invoice() -> dict[str, object]:
    order = request.get_json()
    lines = [
        {"product": product, "amount": (PRICES[product] * quantity * TAX).quantize(CENT)}
        for product, quantity in order.items()
    ]
    return {"lines": lines, "total": sum(line["amount"] for line in lines)}
