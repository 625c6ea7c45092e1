package longpole;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.spark.scheduler.SparkListenerEvent;

/**
 * Each running query's plan, held back until it ends or someone reads the events. Adaptive execution
 * replaces a plan after every stage, and making one safe is most of what a query costs us.
 */
final class NewestPlans {
  private static final String UPDATE = Events.SQL + "SQLAdaptiveExecutionUpdate";

  private final Map<Object, SparkListenerEvent> byQuery = new LinkedHashMap<>();
  private final Buffer buffer;
  private final Secrets secrets;
  private final Consumer<Throwable> onFailure;

  NewestPlans(Buffer buffer, Secrets secrets, Consumer<Throwable> onFailure) {
    this.buffer = buffer;
    this.secrets = secrets;
    this.onFailure = onFailure;
  }

  /** Adds an event's line, if it has one. A plan must follow its query's start and precede its end. */
  synchronized void addInOrder(SparkListenerEvent event, Json json) {
    String name = event.getClass().getName();
    if (name.equals(Events.SQL + "SQLExecutionEnd")) {
      Object id = Scala.get(event, "executionId");
      release(id, byQuery.remove(id));
    } else if (name.equals(UPDATE) || name.equals(Events.SQL + "SQLExecutionStart")) {
      byQuery.put(Scala.get(event, "executionId"), event);
    }
    if (json != null) {
      buffer.add(json.line());
    }
  }

  synchronized void releaseAll() {
    byQuery.forEach(this::release);
    byQuery.clear();
  }

  private void release(Object id, SparkListenerEvent event) {
    try {
      if (event != null) {
        Json plan = Plans.describe(event, secrets);
        buffer.add(Json.event(UPDATE).put("executionId", id).put("sparkPlanInfo", plan).line());
      }
    } catch (Throwable thrown) {
      onFailure.accept(thrown);
    }
  }
}
