package longpole;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadInfo;
import java.lang.management.ThreadMXBean;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.DoubleConsumer;
import org.apache.spark.TaskContext;

/** The stacks of tasks that run in this JVM. It lists no locks, since that would walk the heap. */
final class Threads {
  static final int DEEPEST = 1024;
  private static final String TASK_ID = "(TID ";

  private Threads() {}

  /** By task id, innermost frame first. All are taken in one pause, whose length is told. */
  @SuppressWarnings("deprecation")
  static Map<Long, List<Object>> stacksOf(Collection<Long> taskIds, DoubleConsumer pausedMs) {
    List<Long> owners = new ArrayList<>();
    List<Thread> threads = new ArrayList<>();
    for (Thread thread : all()) {
      Long taskId = thread == null ? null : taskOf(thread);
      if (taskId != null && taskIds.contains(taskId)) {
        int at = isPythonWriter(thread) ? threads.size() : 0;
        owners.add(at, taskId);
        threads.add(at, thread);
      }
    }
    Map<Long, List<Object>> stacks = new HashMap<>();
    if (threads.isEmpty()) {
      return stacks;
    }
    long[] ids = threads.stream().mapToLong(Thread::getId).toArray();
    ThreadInfo[] infos = timedStacks(ids, pausedMs);
    for (int at = 0; at < infos.length; at++) {
      if (infos[at] != null && !(isPythonWriter(threads.get(at)) && waitsForPython(infos[at]))) {
        stacks.put(owners.get(at), stack(infos[at].getThreadState(), infos[at].getStackTrace()));
      }
    }
    return stacks;
  }

  /**
   * The pause is the CPU time that computing threads went without. The call's own length is no
   * measure of it: where tasks fill the cores, most of that is this thread's wait for one.
   */
  private static ThreadInfo[] timedStacks(long[] ids, DoubleConsumer pausedMs) {
    ThreadMXBean threads = ManagementFactory.getThreadMXBean();
    long[] before = Arrays.stream(ids).map(threads::getThreadCpuTime).toArray();
    long began = System.nanoTime();
    ThreadInfo[] infos = threads.getThreadInfo(ids, DEEPEST);
    long took = System.nanoTime() - began;
    long lost = 0;
    for (int at = 0; at < ids.length; at++) {
      ThreadInfo info = infos[at];
      if (info != null && info.getThreadState() == Thread.State.RUNNABLE && !info.isInNative()) {
        lost += Math.max(took - Math.max(threads.getThreadCpuTime(ids[at]) - before[at], 0), 0);
      }
    }
    pausedMs.accept(lost / 1e6 / ids.length);
    return infos;
  }

  static List<Object> stack(Thread.State state, Object[] frames) {
    List<Object> stack = new ArrayList<>(Arrays.asList(frames));
    if (state == Thread.State.BLOCKED) {
      stack.add(0, Frames.BLOCKED);
    }
    return stack;
  }

  private static Thread[] all() {
    ThreadGroup group = Thread.currentThread().getThreadGroup();
    while (group.getParent() != null) {
      group = group.getParent();
    }
    Thread[] threads = new Thread[group.activeCount() + 16];
    group.enumerate(threads);
    return threads;
  }

  private static Long taskOf(Thread thread) {
    String name = thread.getName();
    int at = name.lastIndexOf(TASK_ID);
    if (at >= 0 && name.startsWith("Executor task launch worker") && name.endsWith(")")) {
      return Long.valueOf(name.substring(at + TASK_ID.length(), name.length() - 1));
    }
    return isPythonWriter(thread) ? contextOf(thread) : null;
  }

  /** In Spark 3, such a thread does all the work before a Python function. Its stack wins. */
  private static boolean isPythonWriter(Thread thread) {
    return thread.getName().startsWith("stdout writer for ");
  }

  private static Long contextOf(Thread writer) {
    for (Class<?> type = writer.getClass(); type != Thread.class; type = type.getSuperclass()) {
      for (Field field : type.getDeclaredFields()) {
        if (field.getType() == TaskContext.class) {
          field.setAccessible(true);
          try {
            return ((TaskContext) field.get(writer)).taskAttemptId();
          } catch (IllegalAccessException e) {
            return null;
          }
        }
      }
    }
    return null;
  }

  private static boolean waitsForPython(ThreadInfo writer) {
    return Arrays.stream(writer.getStackTrace())
        .limit(8)
        .anyMatch(frame -> frame.getClassName().matches(".*Socket(?:Output|Impl).*"));
  }
}
