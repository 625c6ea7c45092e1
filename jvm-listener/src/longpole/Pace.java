package longpole;

import java.util.Arrays;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.Map;

/** How often to sample: quickly while little is known of a stage that lasts, and else slowly. */
final class Pace {
  private static final double FASTEST_MS = 50;
  private static final double SLOWEST_MS = 5000;
  // Where tasks fill the cores, each look costs all of them about a millisecond.
  private static final double STEADY_MS = 400;
  // A stage that ends sooner matters only if it repeats, and then the steady pace finds it.
  private static final double BRIEF_STAGE_MS = 400;
  private static final double SAMPLES_FOR_A_LOOK = 60;
  private static final double SAMPLES_FOR_A_STAGE = 300;
  private static final double SAMPLES_FOR_A_RUN = 3000;
  private static final double MEMORY_MS = 6 * 3600_000;
  // A JVM stops while a stack is taken, and some loops are slow to stop.
  private static final double REST_PER_PAUSE = 20;
  // Once a first allowance is spent, pauses are held to this share of the time.
  private static final double PAUSED_SHARE = 0.003;
  private static final double ALLOWANCE_MS = 200;
  private static final double SLOWEST_TO_SAVE_MS = 500;
  private static final int MOST_STAGES = 1000;

  private final Map<Integer, Stage> stages = new LinkedHashMap<>();
  private final double[] pausesMs = new double[8];
  private int pauses;
  private double recentSamples;
  private double missedShare;
  private double spareMs = ALLOWANCE_MS;

  private static final class Stage {
    double ranMs;
    int samples;

    double intervalMs() {
      double slower = Math.pow(Math.max(samples / SAMPLES_FOR_A_LOOK, 1), 2);
      double atFirst = ranMs < BRIEF_STAGE_MS ? STEADY_MS : Math.min(FASTEST_MS * slower, STEADY_MS);
      return Math.max(atFirst, FASTEST_MS * samples / SAMPLES_FOR_A_STAGE);
    }
  }

  private Stage stage(int id) {
    if (stages.size() > MOST_STAGES) {
      stages.remove(stages.keySet().iterator().next());
    }
    return stages.computeIfAbsent(id, absent -> new Stage());
  }

  synchronized void sampled(int stageId) {
    stage(stageId).samples++;
    recentSamples++;
  }

  /** A miss is a task that ended before its executor was asked, which Spark 4 logs there. */
  synchronized void asked(double pausedMs, boolean missed) {
    pausesMs[pauses++ & 7] = pausedMs;
    spareMs = Math.max(spareMs - pauseMs(), -ALLOWANCE_MS);
    missedShare += ((missed ? 1 : 0) - missedShare) / 20;
  }

  synchronized double intervalMs(Collection<Integer> runningStages, double sinceLastMs) {
    recentSamples *= Math.exp(-sinceLastMs / MEMORY_MS);
    double interval = SLOWEST_MS;
    for (int id : runningStages) {
      Stage stage = stage(id);
      interval = Math.min(interval, stage.intervalMs());
      stage.ranMs += sinceLastMs;
    }
    double slower = Math.max(recentSamples / SAMPLES_FOR_A_RUN, 20 * missedShare);
    interval = Math.max(interval, FASTEST_MS * slower);
    spareMs = Math.min(spareMs + PAUSED_SHARE * sinceLastMs, ALLOWANCE_MS);
    if (spareMs < 0) {
      interval = Math.max(interval, Math.min(pauseMs() / PAUSED_SHARE, SLOWEST_TO_SAVE_MS));
    }
    return Math.min(Math.max(interval, REST_PER_PAUSE * pauseMs()), SLOWEST_MS);
  }

  /** One of the shorter of the last few, since a busy machine adds waits that are not ours. */
  private double pauseMs() {
    double[] sorted = pausesMs.clone();
    Arrays.sort(sorted);
    return sorted[2];
  }
}
