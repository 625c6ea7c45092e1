package longpole;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Properties;
import org.apache.spark.scheduler.AccumulableInfo;
import org.apache.spark.scheduler.JobFailed;
import org.apache.spark.scheduler.SparkListenerEvent;
import org.apache.spark.scheduler.SparkListenerJobEnd;
import org.apache.spark.scheduler.SparkListenerJobStart;
import org.apache.spark.scheduler.SparkListenerStageCompleted;
import org.apache.spark.scheduler.SparkListenerStageSubmitted;
import org.apache.spark.scheduler.StageInfo;
import org.apache.spark.storage.RDDInfo;
import org.apache.spark.storage.StorageLevel;
import scala.Tuple2;

/**
 * Jobs, stages and queries in the event log's JSON, so that one Python decoder reads both. Only
 * the fields in events/schema.py are written: stack traces and plan text never leave the JVM.
 */
final class Events {
  static final String SQL = "org.apache.spark.sql.execution.ui.SparkListener";
  static final String PROGRESS =
      "org.apache.spark.sql.streaming.StreamingQueryListener$QueryProgressEvent";
  static final String STREAM_END =
      "org.apache.spark.sql.streaming.StreamingQueryListener$QueryTerminatedEvent";

  private static final List<String> JOB_PROPERTIES =
      Arrays.asList("spark.sql.execution.id", "sql.streaming.queryId", "streaming.sql.batchId");

  private Events() {}

  /** Null for an event that is of no use. */
  static Json describe(SparkListenerEvent event, Secrets secrets) {
    if (event instanceof SparkListenerJobStart) {
      return jobStart((SparkListenerJobStart) event, secrets);
    }
    if (event instanceof SparkListenerJobEnd) {
      return jobEnd((SparkListenerJobEnd) event, secrets);
    }
    if (event instanceof SparkListenerStageSubmitted) {
      Json stage = stage(((SparkListenerStageSubmitted) event).stageInfo(), secrets);
      return Json.event("SparkListenerStageSubmitted").put("Stage Info", stage);
    }
    if (event instanceof SparkListenerStageCompleted) {
      StageInfo info = ((SparkListenerStageCompleted) event).stageInfo();
      String failure = (String) Scala.orNull(info.failureReason());
      Json stage =
          stage(info, secrets)
              .put("Completion Time", Scala.orNull(info.completionTime()))
              .put("Failure Reason", secrets.error(failure))
              .put("Accumulables", sqlMetrics(info));
      return Json.event("SparkListenerStageCompleted").put("Stage Info", stage);
    }
    return sqlEvent(event, secrets);
  }

  private static Json jobStart(SparkListenerJobStart event, Secrets secrets) {
    Properties all = event.properties() == null ? new Properties() : event.properties();
    List<String> tags = Arrays.asList(all.getProperty("spark.job.tags", "").split(","));
    String description = secrets.description(all.getProperty("spark.job.description"));
    Json properties =
        new Json()
            .put("spark.job.description", description)
            .put("spark.jobGroup.id", secrets.name(all.getProperty("spark.jobGroup.id")))
            .put("spark.job.tags", String.join(",", blockTags(tags)));
    JOB_PROPERTIES.forEach(key -> properties.put(key, all.getProperty(key)));
    List<Json> stages = new ArrayList<>();
    for (Object listed : Scala.list(event, "stageInfos")) {
      StageInfo info = (StageInfo) listed;
      List<Json> lastRdd = new ArrayList<>();
      Scala.list(info, "rddInfos").stream()
          .limit(1)
          .forEach(rdd -> lastRdd.add(new Json().put("RDD ID", ((RDDInfo) rdd).id())));
      stages.add(
          new Json()
              .put("Stage ID", info.stageId())
              .put("Stage Name", secrets.description(info.name()))
              .put("RDD Info", lastRdd));
    }
    return Json.event("SparkListenerJobStart")
        .put("Job ID", event.jobId())
        .put("Submission Time", event.time())
        .put("Stage Infos", stages)
        .put("Stage IDs", Scala.list(event, "stageIds"))
        .put("Properties", properties);
  }

  private static Json jobEnd(SparkListenerJobEnd event, Secrets secrets) {
    Json result = new Json().put("Result", "JobSucceeded");
    if (event.jobResult() instanceof JobFailed) {
      String message = ((JobFailed) event.jobResult()).exception().getMessage();
      result.put("Result", "JobFailed");
      result.put("Exception", new Json().put("Message", secrets.error(message)));
    }
    return Json.event("SparkListenerJobEnd")
        .put("Job ID", event.jobId())
        .put("Completion Time", event.time())
        .put("Job Result", result);
  }

  private static Json stage(StageInfo info, Secrets secrets) {
    List<Json> rdds = new ArrayList<>();
    for (Object rdd : Scala.list(info, "rddInfos")) {
      rdds.add(rdd((RDDInfo) rdd));
    }
    return new Json()
        .put("Stage ID", info.stageId())
        .put("Stage Attempt ID", info.attemptNumber())
        .put("Stage Name", secrets.description(info.name()))
        .put("Number of Tasks", info.numTasks())
        .put("RDD Info", rdds)
        .put("Parent IDs", Scala.list(info, "parentIds"))
        .put("Submission Time", Scala.orNull(info.submissionTime()))
        .put("Resource Profile Id", info.resourceProfileId());
  }

  private static Json rdd(RDDInfo rdd) {
    String name = rdd.name();
    Json json = new Json().put("RDD ID", rdd.id()).put("Number of Partitions", rdd.numPartitions());
    // A cached DataFrame's RDD is named by its whole plan.
    if (name != null && name.contains("RDD") && name.chars().allMatch(Character::isLetterOrDigit)) {
      json.put("Name", name);
    }
    if ("UnionRDD".equals(name)) {
      json.put("Parent IDs", Scala.list(rdd, "parentIds"));
    }
    if (rdd.scope().isDefined()) {
      json.put("Scope", new Json().put("name", PlanText.nodeName(rdd.scope().get().name())).line());
    }
    StorageLevel level = rdd.storageLevel();
    if (level.isValid()) {
      json.put(
          "Storage Level",
          new Json()
              .put("Use Disk", level.useDisk())
              .put("Use Memory", level.useMemory())
              .put("Use Off Heap", level.useOffHeap())
              .put("Deserialized", level.deserialized()));
    }
    return json;
  }

  private static List<Json> sqlMetrics(StageInfo stage) {
    List<Json> metrics = new ArrayList<>();
    for (AccumulableInfo info : Scala.<AccumulableInfo>map(stage, "accumulables").values()) {
      Object value = Scala.orNull(info.value());
      if ("sql".equals(Scala.orNull(info.metadata())) && value instanceof Long) {
        metrics.add(new Json().put("ID", info.id()).put("Value", value));
      }
    }
    return metrics;
  }

  /** Matched by name, since an application may have no Spark SQL on its class path. */
  private static Json sqlEvent(SparkListenerEvent event, Secrets secrets) {
    String name = event.getClass().getName();
    switch (name) {
      case SQL + "SQLExecutionStart":
        return ofQuery(event)
            .put("modifiedConfigs", secrets.settings(Scala.map(event, "modifiedConfigs")))
            .put("time", Scala.get(event, "time"))
            .put("rootExecutionId", Scala.get(event, "rootExecutionId"))
            .put("description", secrets.description(Scala.text(event, "description")))
            .put("jobTags", blockTags(Scala.list(event, "jobTags")));
      case SQL + "SQLExecutionEnd":
        return ofQuery(event)
            .put("time", Scala.get(event, "time"))
            .put("errorMessage", secrets.error(Scala.text(event, "errorMessage")));
      case SQL + "DriverAccumUpdates":
        List<List<Object>> updates = new ArrayList<>();
        for (Object update : Scala.list(event, "accumUpdates")) {
          updates.add(Arrays.asList(((Tuple2<?, ?>) update)._1(), ((Tuple2<?, ?>) update)._2()));
        }
        return ofQuery(event).put("accumUpdates", updates);
      case PROGRESS:
        return Progress.describe(event, secrets);
      case STREAM_END:
        return Json.event(name)
            .put("id", Scala.get(event, "id").toString())
            .put("exception", Scala.text(event, "exception") == null ? null : "");
      default:
        return null;
    }
  }

  private static Json ofQuery(SparkListenerEvent event) {
    return Json.event(event.getClass().getName())
        .put("executionId", Scala.get(event, "executionId"));
  }

  private static List<String> blockTags(List<?> tags) {
    List<String> ours = new ArrayList<>();
    for (Object tag : tags) {
      int at = tag.toString().lastIndexOf("longpole-block-");
      if (at >= 0) {
        ours.add(tag.toString().substring(at));
      }
    }
    return ours;
  }
}
