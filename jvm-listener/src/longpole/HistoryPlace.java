package longpole;

import java.io.File;
import java.io.IOException;
import java.net.URI;
import java.util.Locale;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkContext;

/** Where an application's history goes when none is named: for its Python, and for the plugin. */
public final class HistoryPlace {
  private static final String BESIDE_LOGS = "longpole-history";

  private HistoryPlace() {}

  public static HadoopFiles files(SparkContext spark) throws IOException {
    return new HadoopFiles(spark.hadoopConfiguration(), user(spark));
  }

  /**
   * YARN runs a driver as whoever submitted it, but from Java 23 new threads do not inherit that.
   * Python's calls would come from the node's own account, which all users share.
   */
  private static UserGroupInformation user(SparkContext spark) throws IOException {
    UserGroupInformation current = UserGroupInformation.getCurrentUser();
    boolean inContainer = spark.master().equals("yarn") && spark.deployMode().equals("cluster");
    if (!inContainer
        || UserGroupInformation.isSecurityEnabled()
        || current.getShortUserName().equals(spark.sparkUser())) {
      return current;
    }
    UserGroupInformation submitter = UserGroupInformation.createRemoteUser(spark.sparkUser());
    submitter.addCredentials(current.getCredentials());
    return submitter;
  }

  /** Null for the user's data directory. */
  public static String unnamed(SparkContext spark) throws Exception {
    URI logs = (URI) Scala.orNull(spark.eventLogDir());
    if (logs == null || !diskVanishes(spark)) {
      return null;
    }
    HadoopFiles files = files(spark);
    Path first = new Path(new Path(logs), BESIDE_LOGS);
    first = files.of(first).makeQualified(first);
    // Everyone writes logs here, and a history is as private as its owner's logs.
    if (!files.of(first).exists(first)) {
      files.of(first).mkdirs(first, HadoopFiles.OWNER_FOLDER);
    }
    String own = files.isOwn(first) ? "" : "-" + files.userName().replaceAll("[/:]", "_");
    return first.suffix(own).toUri().toString();
  }

  /** What to tell a user who named no history, or null. */
  public static String warning(SparkContext spark) {
    return diskVanishes(spark) && spark.eventLogDir().isEmpty()
        ? "keeps its history on the driver's disk, which vanishes with the driver here. Set"
            + " spark.longpole.history to a durable path or URI"
        : null;
  }

  /** With no Python to read the settings, or to find the user's data directory. */
  static Path forPlugin(SparkContext spark) throws Exception {
    String home = env("HOME", System.getProperty("user.home"));
    String place = spark.getConf().get("spark.longpole.history", env("LONGPOLE_HISTORY", ""));
    if (place.isEmpty()) {
      String chosen = unnamed(spark);
      if (chosen != null) {
        return new Path(new URI(chosen));
      }
      if (warning(spark) != null) {
        Journal.warn(warning(spark), null);
      }
      place = userDataFolder(home) + "/longpole/history";
    }
    place = place.startsWith("~/") ? home + place.substring(1) : place;
    boolean isUri = place.matches("[a-zA-Z][\\w+.-]+:/.*");
    return isUri ? new Path(place) : new Path(new File(place).getAbsoluteFile().toURI());
  }

  static boolean isShared() {
    return Boolean.parseBoolean(env("LONGPOLE_SHARED", "").trim());
  }

  /** Whether the driver runs in a YARN container or a pod. */
  private static boolean diskVanishes(SparkContext spark) {
    SparkConf conf = spark.getConf();
    return conf.get("spark.submit.deployMode", "").equals("cluster")
        || conf.contains("spark.kubernetes.driver.pod.name")
        || (spark.master().startsWith("k8s") && env("KUBERNETES_SERVICE_HOST", null) != null);
  }

  private static String userDataFolder(String home) {
    String system = System.getProperty("os.name").toLowerCase(Locale.ROOT);
    if (system.startsWith("mac")) {
      return home + "/Library/Application Support";
    }
    return env(system.startsWith("win") ? "LOCALAPPDATA" : "XDG_DATA_HOME", home + "/.local/share");
  }

  private static String env(String name, String otherwise) {
    String value = System.getenv(name);
    return value == null || value.isEmpty() ? otherwise : value;
  }
}
