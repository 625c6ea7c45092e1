package longpole;

import java.util.Arrays;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.Map;

/** How often to sample: quickly while little is known, and ever more slowly after that. */
final class Pace {
  private static final double FASTEST_MS = 50;
  private static final double SLOWEST_MS = 5000;
  private static final double SAMPLES_FOR_A_STAGE = 300;
  private static final double SAMPLES_FOR_A_RUN = 3000;
  private static final double MEMORY_MS = 6 * 3600_000;
  // A JVM stops while a stack is taken, and some loops are slow to stop.
  private static final double REST_PER_PAUSE = 20;
  // Once a first allowance is spent, pauses are held to this share of the time.
  private static final double PAUSED_SHARE = 0.003;
  private static final double ALLOWANCE_MS = 50;
  private static final double SLOWEST_TO_SAVE_MS = 500;
  private static final int MOST_STAGES = 1000;

  private final Map<Integer, Integer> samplesByStage = new LinkedHashMap<>();
  private final double[] pausesMs = new double[8];
  private int pauses;
  private double recentSamples;
  private double missedShare;
  private double spareMs = ALLOWANCE_MS;

  synchronized void sampled(int stageId) {
    samplesByStage.merge(stageId, 1, Integer::sum);
    if (samplesByStage.size() > MOST_STAGES) {
      samplesByStage.remove(samplesByStage.keySet().iterator().next());
    }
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
    int fewest =
        runningStages.stream().mapToInt(id -> samplesByStage.getOrDefault(id, 0)).min().orElse(0);
    double known = Math.max(fewest / SAMPLES_FOR_A_STAGE, recentSamples / SAMPLES_FOR_A_RUN);
    double interval = FASTEST_MS * Math.max(Math.max(known, 1), 20 * missedShare);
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
