package longpole;

import java.io.IOException;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkFirehoseListener;
import org.apache.spark.scheduler.SparkListenerApplicationEnd;
import org.apache.spark.scheduler.SparkListenerEvent;
import org.apache.spark.scheduler.SparkListenerInterface;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.scheduler.SparkListenerTaskStart;

/**
 * The listener. It copies events into a buffer, and hands them out as batches of JSON lines.
 *
 * <p>It takes commands as a plain {@code Function}, because the caller's copy of this class may
 * come from another class loader.
 */
public class Recorder extends SparkFirehoseListener implements Function<String, String> {
  static final int BATCH_CHARS = 1 << 20;
  private static final String QUEUE = "longpole";
  private static final long CATCH_UP_MS = 5000;

  final SparkContext spark;
  final BusQueue queue;
  final TaskSampler sampler;
  final Buffer buffer = new Buffer();
  final long attachedMs = System.currentTimeMillis();
  final Secrets secrets;
  volatile boolean ended;

  private final Map<String, String> settingsAtStart;
  private final NewestPlans plans;
  private volatile String failure;
  private volatile long failedEvents;
  private volatile long lastPullNanos = System.nanoTime();
  private boolean late;
  private boolean opened;
  private String lastRequest = "";
  private String lastBatch = "";

  Recorder(SparkContext spark) {
    this.spark = spark;
    this.secrets = new Secrets();
    // Spark SQL rewrites some of them when it first runs, which may be before the first pull.
    this.settingsAtStart = ClusterEvents.settings(spark);
    secrets.settings(settingsAtStart);
    this.plans = new NewestPlans(buffer, secrets, this::fail);
    this.sampler = new TaskSampler(spark, this::isOurs);
    this.queue = new BusQueue(spark.listenerBus(), QUEUE);
  }

  /** For the driver's own Python: the plugin's listener if there is one, and else a new one. */
  public static Function<String, String> attach(SparkContext spark) {
    Function<String, String> plugin = find(spark, Journal.NAME);
    if (plugin != null) {
      plugin.apply("take-over");
      return plugin;
    }
    Recorder recorder = new Journal(spark, false);
    recorder.late = spark.dagScheduler().numTotalJobs() > 0 || find(spark, QUEUE) != null;
    recorder.apply("take-over");
    recorder.listen();
    return recorder;
  }

  @SuppressWarnings("unchecked")
  static Function<String, String> find(SparkContext spark, String name) {
    for (SparkListenerInterface listener : spark.listenerBus().listeners()) {
      if (listener instanceof Function && listener.toString().equals(name)) {
        return (Function<String, String>) listener;
      }
    }
    return null;
  }

  @Override
  public String toString() {
    return QUEUE;
  }

  final void listen() {
    queue.add(this, spark.conf());
  }

  @Override
  public final void onEvent(SparkListenerEvent event) {
    try {
      if (!accepts(event)) {
        return;
      }
      if (event instanceof SparkListenerTaskEnd) {
        buffer.add((SparkListenerTaskEnd) event, secrets);
        queue.restIfEmpty();
      } else if (event instanceof SparkListenerTaskStart) {
        buffer.add((SparkListenerTaskStart) event);
        queue.restIfEmpty();
      } else {
        addRare(event);
      }
      afterEvent();
    } catch (Throwable thrown) {
      // An Error that escapes a listener stops the SparkContext.
      failedEvents++;
      fail(thrown);
    }
  }

  private void addRare(SparkListenerEvent event) {
    Json json = ClusterEvents.describe(event, secrets);
    plans.addInOrder(event, json == null ? Events.describe(event, secrets) : json);
    ended |= event instanceof SparkListenerApplicationEnd;
  }

  boolean accepts(SparkListenerEvent event) {
    return true;
  }

  /** Whether a job with these properties is recorded. */
  boolean isOurs(Properties properties) {
    return true;
  }

  void afterEvent() throws IOException {}

  Map<String, String> settings() {
    return settingsAtStart;
  }

  /** The class alone, since a message may quote anything. */
  final void fail(Throwable thrown) {
    if (failure == null) {
      failure = thrown.getClass().getName();
    }
  }

  /**
   * "pull N" gives the next batch, and "sync N" first waits for the events posted so far. The
   * same request again gives the same batch, so a lost reply loses nothing.
   */
  @Override
  public String apply(String request) {
    lastPullNanos = System.nanoTime();
    if (request.startsWith("profile")) {
      return sampler.apply(request);
    }
    if (request.equals("close")) {
      close();
    }
    if (!request.startsWith("pull") && !request.startsWith("sync")) {
      return "";
    }
    if (request.startsWith("sync") && !ended) {
      queue.catchUp(CATCH_UP_MS);
    }
    synchronized (this) {
      if (!request.equals(lastRequest)) {
        lastBatch = nextBatch();
        lastRequest = request;
      }
      return lastBatch;
    }
  }

  synchronized String nextBatch() {
    StringBuilder batch = new StringBuilder();
    boolean more = drainInto(batch);
    return batch.append(status(more).line()).toString();
  }

  /** Moves about one batch out of the buffer, and says whether more is waiting. */
  final synchronized boolean drainInto(StringBuilder batch) {
    if (!opened) {
      opened = true;
      open(batch);
    }
    sampler.drainInto(batch);
    plans.releaseAll();
    return buffer.drainInto(batch, BATCH_CHARS);
  }

  final Json status(boolean more) {
    return Json.event("LongpoleStatus")
        .put("More", more)
        .put("Timestamp", System.currentTimeMillis())
        .put("Lost Events", buffer.dropped() + queue.dropped() + failedEvents)
        .put("Failure", failure)
        .put("Late Start", isLate() ? attachedMs : null);
  }

  /** Whether this covers only a part of the application, and so is a run of its own. */
  boolean isLate() {
    return late;
  }

  private void open(StringBuilder batch) {
    try {
      // An executor that came just before this listener may not be in the status store yet.
      new BusQueue(spark.listenerBus(), "appStatus").catchUp(1000);
      ClusterEvents.opening(spark, settings(), secrets).forEach(e -> batch.append(e.line()));
    } catch (Exception | LinkageError thrown) {
      fail(thrown);
    }
  }

  final long idleMs() {
    return TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - lastPullNanos);
  }

  void close() {
    sampler.stop();
    spark.listenerBus().removeListener(this);
  }
}
