package longpole;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.RandomAccessFile;
import java.net.URLDecoder;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.util.ShutdownHookManager;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.SparkListenerApplicationStart;
import org.apache.spark.scheduler.SparkListenerEvent;
import org.slf4j.LoggerFactory;

/**
 * The listener of a whole application. Each batch goes both to the driver's Python, if there is
 * one, and to a journal in the history, so that no run depends on Python's getting a turn.
 */
final class Journal extends Recorder {
  static final String NAME = "longpole-journal";
  private static final long TICK_MS = 1000;
  private static final long LAST_WRITE_MS = 3000;
  private static final long TASK_END_MS = 500;
  private static final long PYTHON_IS_GONE_MS = 1500;
  // Beside a Python that saves for itself, a journal must not grow for ever.
  private static final long MOST_BYTES_BESIDE_PYTHON = 128 << 20;
  // Before Spark stops and cancels its jobs, and before Hadoop closes its file systems.
  private static final int EXIT_PRIORITY = FileSystem.SHUTDOWN_HOOK_PRIORITY + 40;

  private final boolean isPlugin;
  private final JournalFiles files = new JournalFiles();
  private final Backlog backlog = new Backlog();
  private final Thread writer = new Thread(this::write, NAME);
  private final CountDownLatch stop = new CountDownLatch(1);
  private final Runnable exitHook = this::onExit;
  private volatile boolean hasPython;
  private volatile boolean awaitsPython = true;
  private volatile boolean isPythonsHistory;
  private volatile boolean writes;
  private volatile boolean stored;
  private volatile String driver;
  private volatile String exit;
  private volatile RandomAccessFile lifeline;

  Journal(SparkContext spark, boolean isPlugin) {
    super(spark);
    this.isPlugin = isPlugin;
    writer.setDaemon(true);
    ShutdownHookManager.get().addShutdownHook(exitHook, EXIT_PRIORITY, 15, TimeUnit.SECONDS);
  }

  static void warn(String what, Throwable cause) {
    String why = cause == null ? "" : ": " + cause.toString().split("\n", 2)[0];
    LoggerFactory.getLogger("longpole").warn("Longpole " + what + new Secrets().text(why));
  }

  @Override
  public String toString() {
    return awaitsPython && !hasPython ? NAME : super.toString();
  }

  /** When a plugin starts, Spark has not finished its settings. */
  @Override
  Map<String, String> settings() {
    return isPlugin ? ClusterEvents.settings(spark) : super.settings();
  }

  @Override
  boolean accepts(SparkListenerEvent event) {
    if (event instanceof SparkListenerApplicationStart && !hasPython) {
      startWriter(); // Only now does the application have an id.
      sampler.startUnlessOff();
    }
    return exit == null;
  }

  /**
   * Without Python, nobody says when to stop, and the bus's thread waits for the last file. It does
   * so at the last event in the queue, since some can follow the application's end.
   */
  @Override
  void afterEvent() throws IOException {
    if (buffer.isHalfFull()) {
      collect(); // Both the writer and Python are stuck.
    }
    if (ended && !hasPython && stop.getCount() > 0 && queue.waiting() == 0) {
      stopWriter();
    }
  }

  /**
   * Python says "take-over" first. Then, at any time: "settings" for them all, unredacted; "secrets
   * NAME=VALUE..." to hide; "lifeline FILE" that it keeps locked and writes to on SIGTERM; "history
   * KIND ACCESS URI" to write to; "driver JSON" for what only it knows; and "stored" once the
   * journal is spare.
   */
  @Override
  public String apply(String request) {
    String[] words = request.split(" ", 2);
    try {
      switch (words[0]) {
        case "take-over":
          hasPython = true;
          break;
        case "settings":
          return new Json().put("Settings", settings()).line();
        case "secrets":
          learn(words[1]);
          break;
        case "lifeline":
          lifeline = new RandomAccessFile(words[1], "r");
          break;
        case "history":
          String[] place = words[1].split(" ", 3);
          open(new Path(place[2]), place[1].equals("shared"));
          isPythonsHistory = place[0].equals("own") && new Path(place[2]).equals(files.history());
          startWriter();
          break;
        case "driver":
          driver = words[1];
          break;
        case "stored":
          files.giveUp();
          stopWriter();
          files.delete();
          stored = true;
          forgetExit();
          break;
        default:
          break;
      }
    } catch (Exception thrown) {
      return thrown.getClass().getName();
    }
    return super.apply(request);
  }

  private void learn(String variables) throws IOException {
    Map<String, String> values = new TreeMap<>();
    for (String variable : variables.split("&")) {
      String[] pair = variable.split("=", 2);
      values.put(URLDecoder.decode(pair[0], "UTF-8"), URLDecoder.decode(pair[1], "UTF-8"));
    }
    secrets.settings(values);
  }

  /** Python first gets all that waited for it, so that nothing is missed or counted twice. */
  @Override
  synchronized String nextBatch() {
    StringBuilder batch = new StringBuilder();
    boolean more = false;
    try {
      collect();
      while (!backlog.isEmpty() && batch.length() < BATCH_CHARS) {
        batch.append(new String(backlog.remove(), UTF_8));
      }
      more = !backlog.isEmpty() || buffer.isHalfFull();
    } catch (IOException thrown) {
      fail(thrown);
    }
    Json status = status(more).put("Journaled", isJournaled()).put("Exit", exit);
    // A Python that is behind has not seen the present yet.
    return batch.append((more ? status.put("Timestamp", 0) : status).line()).toString();
  }

  /** Whether those who read Python's history would find this run without it. */
  private boolean isJournaled() {
    return isPythonsHistory && writes && !files.hasGivenUp();
  }

  /** While the backlog is full, events stay in the buffer, which counts those that it drops. */
  private synchronized void collect() throws IOException {
    boolean more = true;
    while (more && !(hasPython && backlog.isFull())) {
      StringBuilder lines = new StringBuilder();
      more = drainInto(lines);
      if (lines.length() > 0) {
        byte[] batch = lines.toString().getBytes(UTF_8);
        files.add(batch);
        if (awaitsPython) {
          backlog.add(batch);
        }
      }
      if (!hasPython && (backlog.isFull() || files.bytes() > MOST_BYTES_BESIDE_PYTHON)) {
        awaitsPython = false; // One that comes now gets a listener of its own.
        backlog.clear();
      }
    }
  }

  private void open(Path history, boolean shared) throws IOException {
    synchronized (files) {
      if (files.history() == null) {
        long sinceMs = isLate() ? attachedMs : spark.startTime();
        String name = (spark.applicationId() + "-" + sinceMs).replaceAll("[^\\w-]", "_");
        files.open(HistoryPlace.files(spark), history, name, shared);
      }
    }
  }

  private void startWriter() {
    synchronized (stop) {
      if (writer.getState() == Thread.State.NEW) {
        writer.start();
      }
    }
  }

  private void write() {
    boolean warned = false;
    boolean last = false;
    for (int tick = 0; !last; tick++) {
      try {
        last = stop.await(tick == 0 ? 0 : TICK_MS, TimeUnit.MILLISECONDS);
        // The JVM outlives Python on a shared cluster, or while a forked child lives on.
        if (!last && pythonHasDied()) {
          end(pythonGotSigterm() ? "signal" : "death");
          close();
          last = true;
        }
        if (!hasPython && files.history() == null) {
          open(HistoryPlace.forPlugin(spark), HistoryPlace.isShared());
        }
        writeIfDue(last || tick % 2 == 0);
      } catch (Throwable thrown) {
        writes = false;
        // Python has its own warning for a history that cannot be written.
        if (!hasPython && !warned) {
          warned = true;
          warn("cannot write its journal, and will keep trying", thrown);
        }
      }
    }
    if (exit != null || !hasPython) {
      forgetExit();
    }
  }

  /** Each tick for news on a local disk, and otherwise every second one. */
  private void writeIfDue(boolean due) throws Exception {
    long nowMs = System.currentTimeMillis();
    String how = exit == null && !hasPython && stop.getCount() == 0 ? "stop" : exit;
    collect();
    if (hasPython && files.bytes() > MOST_BYTES_BESIDE_PYTHON && !files.hasGivenUp()) {
      files.giveUp();
      files.delete();
    }
    Path history = files.history();
    if (history != null && (due || (files.hasNews() && HadoopFiles.isLocal(history)))) {
      Json ending =
          Json.event("LongpoleJournal")
              .put("Timestamp", nowMs)
              .put("App ID", spark.applicationId())
              .put("App Attempt ID", Scala.orNull(spark.applicationAttemptId()))
              .put("App Start", spark.startTime())
              .put("Driver", driver)
              .put("Exit", how);
      files.write(status(false).line() + ending.line());
      writes = true;
    }
  }

  private void stopWriter() {
    stop.countDown();
    try {
      writer.join(LAST_WRITE_MS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  /** Python ended its run. The journal stays until the history has that run. */
  @Override
  void close() {
    super.close();
    endNow();
    stop.countDown();
  }

  private void end(String cause) {
    queue.catchUp(TICK_MS);
    endNow();
    exit = cause;
  }

  private synchronized void endNow() {
    if (!ended) {
      ended = true;
      long nowMs = System.currentTimeMillis();
      buffer.add(Json.event("SparkListenerApplicationEnd").put("Timestamp", nowMs).line());
    }
  }

  /** The JVM is exiting: on a signal, or because Python has died. */
  private void onExit() {
    try {
      boolean signalled = isSignalled() || pythonGotSigterm();
      if (stop.getCount() > 0 && (hasPython || signalled)) {
        if (!signalled && spark.isLocal() && hasThread("Executor task launch worker.*")) {
          Thread.sleep(TASK_END_MS); // A task out of heap exits the JVM before its end is posted.
        }
        end(signalled ? "signal" : "death");
        stopWriter();
        // Where the journal cannot take its place, a living Python gets time to save its run.
        for (int waits = 0; waits < 250 && needsPython(); waits++) {
          Thread.sleep(20);
        }
      } else if (hasPython) {
        stopWriter(); // It may be at its last file.
      }
    } catch (IOException | InterruptedException | RuntimeException thrown) {
      warn("could not end its journal", thrown);
    }
  }

  private boolean pythonHasDied() throws IOException {
    return lifeline != null
        && idleMs() > PYTHON_IS_GONE_MS
        && lifeline.getChannel().tryLock(0, Long.MAX_VALUE, true) != null;
  }

  private boolean pythonGotSigterm() throws IOException {
    return lifeline != null && lifeline.length() > 0;
  }

  private boolean needsPython() {
    return hasPython && !isJournaled() && !stored && idleMs() < PYTHON_IS_GONE_MS && isSignalled();
  }

  /** The JVM runs its shutdown hooks from a thread that is named after the signal. */
  private static boolean isSignalled() {
    return hasThread("SIG(TERM|INT|HUP) handler");
  }

  private static boolean hasThread(String named) {
    return Thread.getAllStackTraces().keySet().stream().anyMatch(t -> t.getName().matches(named));
  }

  /** The hook is what keeps a listener, its backlog and its context in memory. */
  private void forgetExit() {
    try {
      ShutdownHookManager.get().removeShutdownHook(exitHook);
      if (lifeline != null) {
        lifeline.close();
      }
    } catch (IOException | IllegalStateException exiting) {
      // The JVM is on its way out.
    }
  }
}
