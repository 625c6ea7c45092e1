import java.lang.management.ManagementFactory;
import java.lang.management.ThreadInfo;
import java.lang.management.ThreadMXBean;
import java.lang.reflect.Field;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.PriorityQueue;
import java.util.Properties;
import java.util.Random;
import java.util.function.Consumer;
import java.util.function.Function;
import org.apache.spark.SparkContext;
import org.apache.spark.Success$;
import org.apache.spark.scheduler.*;
import org.apache.spark.scheduler.cluster.ExecutorInfo;
import org.apache.spark.storage.RDDInfo;
import scala.Option;
import scala.collection.immutable.Seq;
import scala.jdk.javaapi.CollectionConverters;

/** A 256-slot cluster's events, with varied values, faster than a scheduler could send them. */
public class Storm {
  private static final int SLOTS = 256;
  private static final SparkListenerTaskEnd[] POOL = new SparkListenerTaskEnd[20_011];
  private static final String[] EXECUTORS = new String[SLOTS / 8];
  private static final String[] HOSTS = new String[SLOTS / 8];
  private static final Map<String, Map<Long, Long>> SEEN = new HashMap<>();
  private static final Random RANDOM = new Random(2);

  static {
    for (int n = 0; n < POOL.length; n++) {
      POOL[n] = Replay.taskEnd(0, n, n, 1_700_000_000_000L + n);
    }
    for (int n = 0; n < EXECUTORS.length; n++) {
      EXECUTORS[n] = "" + n;
      HOSTS[n] = "host" + n;
    }
  }

  /** Nanoseconds a task end, in bursts of so many kinds of event (a power of two).
   * Longpole's buffer is then emptied, as Python would. */
  @SuppressWarnings("unchecked")
  public static double[] listenerNanos(SparkListenerInterface listener, int kinds, int repeats) {
    int burst = 10_000;
    listener.onJobStart(new SparkListenerJobStart(0, 0, seq(stage(0, 1)), new Properties()));
    long inListener = 0;
    long inPulls = 0;
    for (int repeat = 0; repeat < repeats; repeat++) {
      long began = System.nanoTime();
      for (int n = 0; n < burst; n++) {
        listener.onTaskEnd(POOL[n & kinds - 1]);
      }
      long between = System.nanoTime();
      if (listener instanceof Function) {
        String batch;
        do {
          batch = ((Function<String, String>) listener).apply("pull " + System.nanoTime());
        } while (batch.length() >= 1 << 20);
      }
      inListener += between - began;
      inPulls += System.nanoTime() - between;
    }
    return new double[] {1.0 * inListener / burst / repeats, 1.0 * inPulls / burst / repeats};
  }

  /** Through Longpole's own bus queue, at a fixed rate. */
  public static void toQueue(SparkContext spark, int jobs, int tasks, int perSecond)
      throws Exception {
    Field queues = LiveListenerBus.class.getDeclaredField("queues");
    queues.setAccessible(true);
    for (Object each : (List<?>) queues.get(spark.listenerBus())) {
      AsyncEventQueue queue = (AsyncEventQueue) each;
      if (queue.name().equals("longpole")) {
        send(queue::post, jobs, tasks, perSecond);
        return;
      }
    }
    throw new IllegalStateException("not recording");
  }

  public static void toListener(SparkListenerInterface listener, int jobs, int tasks)
      throws Exception {
    SparkListenerBus bus = new ReplayListenerBus();
    send(event -> bus.doPostEvent(listener, event), jobs, tasks, Integer.MAX_VALUE);
  }

  /** As fast as Python takes them: the sender waits rather than let them spill to disk. */
  public static void toPython(SparkListenerInterface listener, int jobs, int tasks)
      throws Exception {
    Field field = listener.getClass().getDeclaredField("backlog");
    field.setAccessible(true);
    Object backlog = field.get(listener);
    Field held = backlog.getClass().getDeclaredField("inMemory");
    held.setAccessible(true);
    SparkListenerBus bus = new ReplayListenerBus();
    Consumer<SparkListenerEvent> sink =
        event -> {
          try {
            while (held.getLong(backlog) > 4 << 20) {
              Thread.sleep(1);
            }
          } catch (Exception e) {
            throw new IllegalStateException(e);
          }
          bus.doPostEvent(listener, event);
        };
    send(sink, jobs, tasks, Integer.MAX_VALUE);
  }

  private static void send(Consumer<SparkListenerEvent> sink, int jobs, int tasks, int perSecond)
      throws Exception {
    // The run is dated back, so that it ends about now.
    long clock = System.currentTimeMillis() - jobs * (600L + 262L * tasks / SLOTS);
    for (int n = 0; n < EXECUTORS.length; n++) {
      ExecutorInfo info = new ExecutorInfo(HOSTS[n], 8, scala.collection.immutable.Map$.MODULE$.empty());
      sink.accept(new SparkListenerExecutorAdded(clock, EXECUTORS[n], info));
    }
    long began = System.nanoTime();
    long id = 0;
    for (int job = 0; job < jobs; job++) {
      StageInfo stage = stage(job, tasks);
      stage.submissionTime_$eq(Option.apply(clock));
      sink.accept(new SparkListenerJobStart(job, clock, seq(stage), new Properties()));
      sink.accept(new SparkListenerStageSubmitted(stage, new Properties()));
      PriorityQueue<Long> free = new PriorityQueue<>();
      for (int slot = 0; slot < Math.min(SLOTS, tasks); slot++) {
        free.add(clock * SLOTS + slot);
      }
      for (int index = 0; index < tasks; index++, id++) {
        SparkListenerTaskEnd like = POOL[RANDOM.nextInt(POOL.length)];
        long next = free.poll();
        int slot = (int) (next % SLOTS);
        TaskInfo info =
            new TaskInfo(
                id, index, 0, index, next / SLOTS, EXECUTORS[slot / 8], HOSTS[slot / 8],
                TaskLocality.ANY(), false);
        info.finishTime_$eq(next / SLOTS + like.taskInfo().duration());
        free.add(info.finishTime() * SLOTS + slot);
        clock = Math.max(clock, info.finishTime());
        sink.accept(new SparkListenerTaskStart(job, 0, info));
        sink.accept(
            new SparkListenerTaskEnd(
                job, 0, "ShuffleMapTask", Success$.MODULE$, info, like.taskExecutorMetrics(),
                like.taskMetrics()));
        if (id % 100 == 0) {
          long aheadMs = id * 1000 / perSecond - (System.nanoTime() - began) / 1_000_000;
          // A sender that fell behind does not make up for it in one burst.
          began -= Math.min(aheadMs + 10, 0) * 1_000_000;
          if (aheadMs > 0) {
            Thread.sleep(aheadMs);
          }
        }
      }
      stage.completionTime_$eq(Option.apply(++clock));
      sink.accept(new SparkListenerStageCompleted(stage));
      sink.accept(new SparkListenerJobEnd(job, clock, JobSucceeded$.MODULE$));
      clock += 5;
    }
  }

  private static StageInfo stage(int id, int tasks) {
    Seq<RDDInfo> rdds = CollectionConverters.asScala(Collections.<RDDInfo>emptyList()).toList();
    Seq<Object> parents = CollectionConverters.asScala(Collections.emptyList()).toList();
    return new StageInfo(
        id, 0, "save at job.py:" + id % 50, tasks, rdds, parents, "", null, null, Option.empty(), 0, false, 0);
  }

  private static <T> Seq<T> seq(T item) {
    return CollectionConverters.asScala(Collections.singletonList(item)).toList();
  }

  /** CPU time so far of the threads whose names match. One that has ended counts as last seen. */
  public static double threadSeconds(String pattern) {
    ThreadMXBean threads = ManagementFactory.getThreadMXBean();
    Map<Long, Long> nanos = SEEN.computeIfAbsent(pattern, absent -> new HashMap<>());
    for (ThreadInfo thread : threads.getThreadInfo(threads.getAllThreadIds())) {
      if (thread != null && thread.getThreadName().matches(pattern)) {
        nanos.merge(thread.getThreadId(), threads.getThreadCpuTime(thread.getThreadId()), Math::max);
      }
    }
    return nanos.values().stream().mapToLong(Long::longValue).sum() / 1e9;
  }

  public static long heapBytes() {
    System.gc();
    System.gc();
    return Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
  }
}
