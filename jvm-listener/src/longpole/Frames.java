package longpole;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Shortens a thread's stack to the frames that say something. A stack holds no values. */
final class Frames {
  /** Stands in for an innermost frame while a thread waits to enter a monitor. */
  static final String BLOCKED = "blocked";

  private static final int MOST_FRAMES = 48;
  private static final int MOST_REMEMBERED = 20_000;
  private static final String TASK = "org.apache.spark.scheduler.Task.run";
  private static final String PYTHON_WRITER = "org.apache.spark.api.python.BasePythonRunner$Writer";
  // As StackTraceElement prints itself, after its class loader and module.
  private static final Pattern FRAME = Pattern.compile("([^/(\\s]+)\\(([^)]*)\\)");
  private static final Pattern LIBRARY =
      Pattern.compile(
          "(?:javax?|jdk|sun|com\\.sun|scala|org\\.(?:apache|sparkproject|codehaus|xerial|rocksdb"
              + "|json4s|roaringbitmap|slf4j|joda)|net\\.(?:jpountz|razorvine)|io\\.(?:netty|delta"
              + "|airlift)|com\\.(?:fasterxml|univocity|github\\.luben|esotericsoftware|twitter|ning"
              + "|google|amazonaws|ibm\\.icu|codahale|clearspring|databricks)|software\\.amazon"
              + "|shaded)\\.");
  // Plumbing that every stack has, and the insides of loops whose caller says enough.
  private static final Pattern NOISE =
      Pattern.compile(
          "^scala\\.(?:collection|runtime|Option|Function|util\\.|Array)|\\$adapted$|\\$$"
              + "|^(?:jdk\\.internal|sun|java\\.lang)\\.reflect\\.|^java\\.security\\.AccessC"
              + "|^java\\.lang\\.invoke\\.(?:Lambda|Direct|Invokers|Delegating)(?!Metaf)"
              + "|^java\\.util\\.regex\\.(?:Pattern\\$|CharPred)|\\.access\\$\\d+$"
              + "|^java\\.io\\.Object(?:Stream|(?:In|Out)putStream(?!\\.(?:read|write)Object$))"
              + "|^org\\.apache\\.spark\\.(?:rdd\\.(?:RDD\\.(?:iterator|computeOrRead|\\$anonfun\\$map)"
              + "|MapPartitionsRDD)|util\\.(?:Utils\\$|SparkErrorUtils|CompletionIterator)"
              + "|InterruptibleIterator|ContextAwareIterator|TaskContext\\.run"
              + "|sql\\.execution\\.(?:BufferedRowIterator|WholeStageCodegen|SQLExecutionRDD))");

  private static final Map<Object, String> NAMES = new ConcurrentHashMap<>();

  private Frames() {}

  /** Takes frames innermost first, and gives them outermost first. Null if it is in no task. */
  static String fold(List<?> stack) {
    if (NAMES.size() > MOST_REMEMBERED) {
      NAMES.clear();
    }
    Deque<String> kept = new ArrayDeque<>();
    Set<String> seen = new HashSet<>();
    for (Object frame : stack) {
      String name = NAMES.computeIfAbsent(frame, Frames::name);
      if (name.equals(TASK)) {
        return kept.isEmpty() ? null : String.join(";", kept);
      }
      // Recursion shows once.
      if (!name.isEmpty() && seen.add(name)) {
        if (kept.size() == MOST_FRAMES) {
          shorten(kept);
        }
        kept.addFirst(name);
      }
    }
    boolean working = stack.size() >= Threads.DEEPEST || seen.stream().anyMatch(Frames::feedsPython);
    return working ? String.join(";", kept) : null;
  }

  private static boolean feedsPython(String name) {
    return name.startsWith(PYTHON_WRITER);
  }

  /** Drops the middle frame: the outer ones say what for, and the inner ones how. */
  private static void shorten(Deque<String> frames) {
    String[] all = frames.toArray(new String[0]);
    frames.remove(all[all.length * 3 / 4]);
  }

  /** Empty for noise. Only the user's own frames keep their line. */
  private static String name(Object frame) {
    String text = frame.toString();
    Matcher parts = FRAME.matcher(text);
    // The name of a class that the JVM made, for a lambda or reflection, ends in /number.
    if (!parts.find() || Character.isDigit(parts.group(1).charAt(0))) {
      return text.equals(BLOCKED) ? BLOCKED : "";
    }
    String method = parts.group(1);
    if (NOISE.matcher(method).find()) {
      return "";
    }
    if (LIBRARY.matcher(method).lookingAt()) {
      return method;
    }
    String place = parts.group(2).replace(';', ',');
    return method + " (" + (place.matches(".*:\\d+") ? place : "unknown:0") + ")";
  }
}
