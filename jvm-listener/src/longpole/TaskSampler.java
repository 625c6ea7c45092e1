package longpole;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Predicate;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.TaskInfo;
import org.apache.spark.scheduler.TaskSchedulerImpl;
import org.apache.spark.scheduler.TaskSetManager;

/**
 * Takes the stacks of a few running tasks at a time, drawn at random. So its cost is the same on a
 * cluster of any size.
 */
final class TaskSampler {
  private static final int TASKS_AT_ONCE = 4;
  private static final int MOST_HELD = 1000;
  private static final long YOUNG_MS = 250;
  private static final long OLDEST_EVERY_MS = 2000;
  private static final long LONGEST_SLEEP_MS = 100;
  // Of a round trip, most of which is the network and serialization.
  private static final double PAUSE_SHARE = 0.2;

  private final SparkContext spark;
  private final Predicate<Properties> isOurs;
  private final Pace pace = new Pace();
  private final Inbox inbox;
  private final Map<List<Object>, long[]> held = new HashMap<>();
  private volatile Thread thread;
  private long oldestSeenMs;

  private static final class Task {
    TaskInfo info;
    int stageId;
    double standsForMs; // 0 unless it was drawn at random
  }

  TaskSampler(SparkContext spark, Predicate<Properties> isOurs) {
    this.spark = spark;
    this.isOurs = isOurs;
    this.inbox = new Inbox(spark);
  }

  /** "profile on", "profile off", or "profile inbox" for where Python workers can report. */
  String apply(String request) {
    if (request.endsWith("inbox")) {
      return inbox.open();
    }
    if (request.endsWith("on")) {
      start();
    } else {
      thread = null; // The inbox stays open, since Python keeps its address.
    }
    return "";
  }

  /** For the plugin, which has no Python to read the setting. */
  void startUnlessOff() {
    String setting = spark.conf().get("spark.longpole.profile", System.getenv("LONGPOLE_PROFILE"));
    if (setting == null || !setting.matches("(?i)false|0|no|off")) {
      start();
    }
  }

  private synchronized void start() {
    if (thread == null) {
      thread = new Thread(this::run, "longpole-task-sampler");
      thread.setDaemon(true);
      thread.start();
    }
  }

  void stop() {
    thread = null;
    inbox.close();
  }

  /** Samples have a store of their own, so that they never crowd Spark's events out. */
  synchronized void drainInto(StringBuilder batch) {
    List<Json> samples = new ArrayList<>();
    held.forEach(
        (key, sums) ->
            samples.add(
                new Json()
                    .put("stage_id", key.get(0))
                    .put("runtime", "jvm")
                    .put("stack", key.get(1))
                    .put("age_ms", key.get(2))
                    .put("count", sums[0])
                    .put("time_ms", sums[1])
                    .put("seen_ms", sums[2])
                    .put("task_id", sums[3])));
    held.clear();
    if (!samples.isEmpty()) {
      batch.append(Json.event("LongpoleSamples").put("Samples", samples).line());
    }
    inbox.drainInto(batch);
  }

  private void run() {
    try {
      ExecutorStacks executors = spark.isLocal() ? null : new ExecutorStacks(spark);
      if (executors != null && !executors.available()) {
        return;
      }
      double waitedMs = 0;
      double dueMs = 0;
      double sleptMs = 0;
      while (thread == Thread.currentThread() && !spark.isStopped()) {
        Map<Long, TaskSetManager> running = running();
        Set<Integer> stages = new HashSet<>();
        running.values().forEach(tasks -> stages.add(tasks.stageId()));
        double intervalMs = pace.intervalMs(stages, dueMs);
        waitedMs += running.isEmpty() ? 0 : sleptMs;
        // A slow pace is waited out in steps, since a stage that lasts quickens it.
        double stepMs = Math.min(intervalMs, LONGEST_SLEEP_MS);
        if (!running.isEmpty() && waitedMs >= intervalMs - 0.25 * stepMs) {
          sample(choose(running, Math.min(waitedMs, 2 * intervalMs)), executors);
          waitedMs = 0;
        }
        // At random, so as not to keep step with a task's own rhythm.
        dueMs = stepMs * ThreadLocalRandom.current().nextDouble(0.75, 1.25);
        long began = System.nanoTime();
        Thread.sleep((long) dueMs);
        // A long collection stops this thread too, and is no more the next stack's than any other's.
        sleptMs = Math.min(msSince(began), 2 * dueMs);
      }
    } catch (Throwable thrown) {
      if (!spark.isStopped()) {
        Journal.warn("stopped sampling tasks, and the job goes on", thrown);
      }
    } finally {
      if (spark.isStopped()) {
        inbox.close();
      }
    }
  }

  /** The scheduler keeps this in a concurrent map, so reading it takes no lock and lags nothing. */
  private Map<Long, TaskSetManager> running() {
    Map<Long, TaskSetManager> running = new HashMap<>();
    Map<TaskSetManager, Boolean> ours = new IdentityHashMap<>();
    ((TaskSchedulerImpl) spark.taskScheduler())
        .taskIdToTaskSetManager()
        .forEach(
            (taskId, tasks) -> {
              if (ours.computeIfAbsent(tasks, t -> isOurs.test(t.taskSet().properties()))) {
                running.put((Long) taskId, tasks);
              }
            });
    return running;
  }

  /** With a look at the oldest task now and then, which may be stuck among thousands. */
  private List<Task> choose(Map<Long, TaskSetManager> running, double sinceLastMs) {
    List<Long> ids = new ArrayList<>(running.keySet());
    List<Task> chosen = new ArrayList<>();
    Set<String> asked = new HashSet<>();
    int wanted = Math.min(ids.size(), sinceLastMs > 1000 ? 1 : TASKS_AT_ONCE);
    for (int at = 0; at < wanted; at++) {
      Collections.swap(ids, at, ThreadLocalRandom.current().nextInt(at, ids.size()));
      Task task = task(ids.get(at), running);
      // Another JVM pauses once for each stack.
      if (task != null && (spark.isLocal() || asked.add(task.info.executorId()))) {
        chosen.add(task);
      }
    }
    chosen.forEach(task -> task.standsForMs = sinceLastMs * ids.size() / chosen.size());
    long now = System.currentTimeMillis();
    if (ids.size() > wanted && now > oldestSeenMs + OLDEST_EVERY_MS) {
      oldestSeenMs = now;
      Task oldest = task(Collections.min(ids), running);
      if (oldest != null && now > oldest.info.launchTime() + OLDEST_EVERY_MS) {
        chosen.add(oldest);
      }
    }
    return chosen;
  }

  /** This map is the scheduler's to change meanwhile. Missing a sample beats taking its lock. */
  private static Task task(Long taskId, Map<Long, TaskSetManager> running) {
    try {
      Task task = new Task();
      task.info = running.get(taskId).taskInfos().get(taskId).get();
      task.stageId = running.get(taskId).stageId();
      return task;
    } catch (RuntimeException changed) {
      return null;
    }
  }

  private void sample(List<Task> tasks, ExecutorStacks executors) throws Exception {
    long began = System.nanoTime();
    if (executors == null && !tasks.isEmpty()) {
      Set<Long> ids = new HashSet<>();
      tasks.forEach(task -> ids.add(task.info.taskId()));
      Map<Long, List<Object>> stacks = Threads.stacksOf(ids, ms -> pace.asked(ms, false));
      tasks.forEach(task -> add(task, stacks.get(task.info.taskId())));
      return;
    }
    for (Task task : tasks) {
      if (executors.isFree(task.info.executorId())) {
        executors.ask(
            task.info.executorId(),
            task.info.taskId(),
            stack -> {
              pace.asked(PAUSE_SHARE * msSince(began), stack.isEmpty());
              add(task, stack);
            });
      }
    }
  }

  private synchronized void add(Task task, List<Object> stack) {
    String folded = stack == null ? null : Frames.fold(stack);
    long now = System.currentTimeMillis();
    long age = YOUNG_MS * Long.highestOneBit(Math.max(now - task.info.launchTime(), 0) / YOUNG_MS);
    List<Object> key = Arrays.asList(task.stageId, folded, age);
    if (folded == null || (held.size() >= MOST_HELD && !held.containsKey(key))) {
      return;
    }
    long[] sums = held.computeIfAbsent(key, k -> new long[4]);
    if (task.standsForMs > 0) {
      sums[0]++;
      sums[1] += Math.round(task.standsForMs);
      pace.sampled(task.stageId);
    }
    sums[2] = now;
    sums[3] = task.info.taskId();
  }

  private static double msSince(long nanos) {
    return (System.nanoTime() - nanos) / 1e6;
  }
}
