package longpole;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.ExceptionFailure;
import org.apache.spark.ExecutorLostFailure;
import org.apache.spark.FetchFailed;
import org.apache.spark.Success$;
import org.apache.spark.TaskEndReason;
import org.apache.spark.TaskKilled;
import org.apache.spark.executor.ExecutorMetrics;
import org.apache.spark.executor.ShuffleReadMetrics;
import org.apache.spark.executor.ShuffleWriteMetrics;
import org.apache.spark.executor.TaskMetrics;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.scheduler.SparkListenerTaskStart;
import org.apache.spark.scheduler.TaskInfo;

/** Task starts and ends as rows of longs, in the order of Python's model/task_columns.py. */
final class TaskPage {
  private static final int ROWS = 1024;
  private static final int START_COLUMNS = 5;
  private static final int FACT_COLUMNS = 15;
  private static final int END_COLUMNS = 51;
  private static final long UNKNOWN = -1;
  private static final int MOST_TEXT_CHARS = 1 << 16;
  // Code 0, and then TaskLocality in the order of its ids.
  private static final List<String> FIXED_TEXTS =
      Arrays.asList("Success", "PROCESS_LOCAL", "NODE_LOCAL", "NO_PREF", "RACK_LOCAL", "ANY");
  private static final MethodHandle PEAK_ON_HEAP = sinceSpark4("peakOnHeapExecutionMemory");
  private static final MethodHandle PEAK_OFF_HEAP = sinceSpark4("peakOffHeapExecutionMemory");

  private final long[] starts = new long[ROWS * START_COLUMNS];
  private final long[] ends = new long[ROWS * END_COLUMNS];
  private final List<String> texts = new ArrayList<>(FIXED_TEXTS);
  private final Map<String, Integer> codes = new HashMap<>();
  // By executor, the time in young and in full collections so far.
  private final Map<String, List<Long>> collections = new HashMap<>();
  private int startCount;
  private int endCount;
  private int textChars;

  int events() {
    return startCount + endCount;
  }

  boolean isFull() {
    return startCount == ROWS || endCount == ROWS || textChars > MOST_TEXT_CHARS;
  }

  void add(SparkListenerTaskStart event) {
    int at = startCount * START_COLUMNS;
    putStart(starts, at, event.taskInfo(), event.stageId(), event.stageAttemptId());
    startCount++;
  }

  void add(SparkListenerTaskEnd event, Secrets secrets) throws Throwable {
    long[] row = ends;
    int at = endCount * END_COLUMNS;
    TaskInfo info = event.taskInfo();
    TaskEndReason reason = event.reason();
    boolean succeeded = reason == Success$.MODULE$;
    ExecutorMetrics executor = event.taskExecutorMetrics();
    long heap = executor == null ? 0 : executor.getMetricValue("JVMHeapMemory");
    long fetchStart = info.gettingResultTime();
    putStart(row, at, info, event.stageId(), event.stageAttemptId());
    row[at + 5] = code(info.host());
    row[at + 6] = 1 + info.taskLocality().id();
    row[at + 7] = succeeded ? 0 : code(reason.getClass().getSimpleName().replace("$", ""));
    row[at + 8] = succeeded ? UNKNOWN : code(secrets.error(message(reason)));
    row[at + 9] = info.index();
    row[at + 10] = info.attemptNumber();
    row[at + 11] = info.speculative() ? 1 : 0;
    row[at + 12] = info.finishTime();
    row[at + 13] = fetchStart == 0 ? 0 : info.finishTime() - fetchStart;
    row[at + 14] = heap > 0 ? heap : UNKNOWN;
    if (heap > 0) {
      long young = executor.getMetricValue("MinorGCTime");
      long full = executor.getMetricValue("MajorGCTime");
      collections.merge(info.executorId(), Arrays.asList(young, full), TaskPage::later);
    }
    if (event.taskMetrics() == null) {
      Arrays.fill(row, at + FACT_COLUMNS, at + END_COLUMNS, UNKNOWN);
    } else {
      putMetrics(row, at + FACT_COLUMNS, event.taskMetrics());
    }
    endCount++;
  }

  private static List<Long> later(List<Long> one, List<Long> other) {
    return Arrays.asList(Math.max(one.get(0), other.get(0)), Math.max(one.get(1), other.get(1)));
  }

  private void putStart(long[] row, int at, TaskInfo info, int stageId, int attempt) {
    row[at] = info.taskId();
    row[at + 1] = stageId;
    row[at + 2] = attempt;
    row[at + 3] = info.launchTime();
    row[at + 4] = code(info.executorId());
  }

  private static void putMetrics(long[] row, int at, TaskMetrics metrics) throws Throwable {
    row[at] = metrics.executorRunTime();
    row[at + 1] = metrics.executorCpuTime();
    row[at + 2] = metrics.executorDeserializeTime();
    row[at + 3] = metrics.executorDeserializeCpuTime();
    row[at + 4] = metrics.resultSize();
    row[at + 5] = metrics.resultSerializationTime();
    row[at + 6] = metrics.jvmGCTime();
    row[at + 7] = metrics.memoryBytesSpilled();
    row[at + 8] = metrics.diskBytesSpilled();
    row[at + 9] = metrics.peakExecutionMemory();
    row[at + 10] = PEAK_ON_HEAP == null ? UNKNOWN : (long) PEAK_ON_HEAP.invokeExact(metrics);
    row[at + 11] = PEAK_OFF_HEAP == null ? UNKNOWN : (long) PEAK_OFF_HEAP.invokeExact(metrics);
    row[at + 12] = metrics.inputMetrics().bytesRead();
    row[at + 13] = metrics.inputMetrics().recordsRead();
    row[at + 14] = metrics.outputMetrics().bytesWritten();
    row[at + 15] = metrics.outputMetrics().recordsWritten();
    ShuffleWriteMetrics write = metrics.shuffleWriteMetrics();
    row[at + 16] = write.bytesWritten();
    row[at + 17] = write.writeTime();
    row[at + 18] = write.recordsWritten();
    ShuffleReadMetrics read = metrics.shuffleReadMetrics();
    row[at + 19] = read.remoteBlocksFetched();
    row[at + 20] = read.localBlocksFetched();
    row[at + 21] = read.fetchWaitTime();
    row[at + 22] = read.remoteBytesRead();
    row[at + 23] = read.remoteBytesReadToDisk();
    row[at + 24] = read.localBytesRead();
    row[at + 25] = read.recordsRead();
    row[at + 26] = read.remoteReqsDuration();
    row[at + 27] = read.corruptMergedBlockChunks();
    row[at + 28] = read.mergedFetchFallbackCount();
    row[at + 29] = read.remoteMergedBlocksFetched();
    row[at + 30] = read.localMergedBlocksFetched();
    row[at + 31] = read.remoteMergedChunksFetched();
    row[at + 32] = read.localMergedChunksFetched();
    row[at + 33] = read.remoteMergedBytesRead();
    row[at + 34] = read.localMergedBytesRead();
    row[at + 35] = read.remoteMergedReqsDuration();
  }

  private static String message(TaskEndReason reason) {
    if (reason instanceof ExceptionFailure) {
      ExceptionFailure failure = (ExceptionFailure) reason;
      if (failure.fullStackTrace() != null && !failure.fullStackTrace().isEmpty()) {
        return failure.fullStackTrace();
      }
      String description = failure.description();
      return failure.className() + (description == null ? "" : ": " + description);
    }
    if (reason instanceof FetchFailed) {
      return ((FetchFailed) reason).message();
    }
    boolean hasReason = reason instanceof ExecutorLostFailure || reason instanceof TaskKilled;
    return hasReason ? Scala.text(reason, "reason") : null;
  }

  private long code(String text) {
    if (text == null) {
      return UNKNOWN;
    }
    Integer code = codes.get(text);
    if (code == null) {
      code = texts.size();
      codes.put(text, code);
      texts.add(text);
      textChars += text.length();
    }
    return code;
  }

  /** Empties the page into one line of the batch. */
  void moveInto(StringBuilder batch) {
    String head =
        Json.event("LongpoleTasks").put("Texts", texts).put("Collections", collections).line();
    // Base64 needs no escaping, and is nearly all of the line.
    batch.append(head, 0, head.lastIndexOf('}'));
    batch.append(",\"Starts\":\"").append(pack(starts, startCount, START_COLUMNS));
    batch.append("\",\"Ends\":\"").append(pack(ends, endCount, END_COLUMNS)).append("\"}\n");
    texts.subList(FIXED_TEXTS.size(), texts.size()).clear();
    codes.clear();
    collections.clear();
    startCount = endCount = textChars = 0;
  }

  /**
   * Base64 of the row count, and then for each column its minimum, a width in bytes, and each
   * value's offset from that minimum. Most columns are constant, and take no room at all.
   */
  private static String pack(long[] rows, int count, int columns) {
    long[] differs = new long[columns];
    for (int row = columns; row < count * columns; row += columns) {
      for (int column = 0; column < columns; column++) {
        differs[column] |= rows[row + column] ^ rows[column];
      }
    }
    long varying = Arrays.stream(differs).filter(bits -> bits != 0).count();
    ByteBuffer out = ByteBuffer.allocate(12 + 9 * columns + 8 * count * (int) varying);
    out.order(ByteOrder.LITTLE_ENDIAN).putInt(count);
    long[] values = new long[count];
    for (int column = 0; column < columns; column++) {
      if (differs[column] == 0) {
        out.putLong(rows[column]).put((byte) 0);
        continue;
      }
      for (int row = 0; row < count; row++) {
        values[row] = rows[row * columns + column];
      }
      putColumn(values, out);
    }
    return Base64.getEncoder().encodeToString(Arrays.copyOf(out.array(), out.position()));
  }

  private static void putColumn(long[] values, ByteBuffer out) {
    long low = Long.MAX_VALUE;
    long high = Long.MIN_VALUE;
    for (long value : values) {
      low = Math.min(low, value);
      high = Math.max(high, value);
    }
    int bits = Long.SIZE - Long.numberOfLeadingZeros(high - low);
    int width = bits <= 8 ? 1 : bits <= 16 ? 2 : bits <= 32 ? 4 : 8;
    int at = out.putLong(low).put((byte) width).position();
    for (long value : values) {
      out.putLong(at, value - low); // The next value overwrites the bytes that are not needed.
      at += width;
    }
    out.position(at);
  }

  private static MethodHandle sinceSpark4(String metric) {
    try {
      return MethodHandles.publicLookup()
          .findVirtual(TaskMetrics.class, metric, MethodType.methodType(long.class));
    } catch (ReflectiveOperationException absent) {
      return null;
    }
  }
}
