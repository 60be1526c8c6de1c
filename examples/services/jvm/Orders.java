import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.math.BigDecimal;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.concurrent.Executors;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Totals a customer's orders by product, from an order history that it keeps in the heap. */
public class Orders {
  record Order(String product, int quantity, BigDecimal price) {}

  static final int CUSTOMERS = 50;
  static final int ORDERS_EACH = 2_000;
  static final List<Order> HISTORY = history();

  static List<Order> history() {
    var random = new Random(1);
    return Stream.generate(() -> new Order(
            "product-" + random.nextInt(200),
            1 + random.nextInt(5),
            BigDecimal.valueOf(random.nextInt(10_000), 2)))
        .limit(CUSTOMERS * ORDERS_EACH)
        .toList();
  }

  static String totals(int customer) {
    Map<String, BigDecimal> totals = new TreeMap<>();
    for (Order order : HISTORY.subList(customer * ORDERS_EACH, (customer + 1) * ORDERS_EACH)) {
      var amount = order.price().multiply(BigDecimal.valueOf(order.quantity()));
      totals.merge(order.product().toUpperCase(), amount, BigDecimal::add);
    }
    return totals.entrySet().stream()
        .map(total -> '"' + total.getKey() + "\":" + total.getValue())
        .collect(Collectors.joining(",", "{", "}"));
  }

  static void serveTotals(HttpExchange exchange) throws IOException {
    String customer = exchange.getRequestURI().getPath().substring("/orders/".length());
    if (!customer.matches("\\d{1,9}") || Integer.parseInt(customer) >= CUSTOMERS) {
      reply(exchange, 404, "{\"error\":\"no such customer\"}");
      return;
    }
    reply(exchange, 200, totals(Integer.parseInt(customer)));
  }

  static void reply(HttpExchange exchange, int status, String json) throws IOException {
    byte[] body = json.getBytes();
    exchange.getResponseHeaders().set("Content-Type", "application/json");
    exchange.sendResponseHeaders(status, body.length);
    exchange.getResponseBody().write(body);
    exchange.close();
  }

  public static void main(String[] arguments) throws IOException {
    for (int customer = 0; customer < CUSTOMERS; customer++) {
      totals(customer); // so that the first requests find compiled code
    }
    System.setProperty("sun.net.httpserver.nodelay", "true");
    var server = HttpServer.create(new InetSocketAddress(8080), 128);
    server.createContext("/healthz", exchange -> reply(exchange, 200, "{}"));
    server.createContext("/orders/", Orders::serveTotals);
    server.setExecutor(Executors.newFixedThreadPool(16));
    server.start();
  }
}
