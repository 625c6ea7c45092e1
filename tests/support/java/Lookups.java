import java.util.HashMap;
import java.util.List;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.broadcast.Broadcast;

/** Jobs that look numbers up in a large map, which is in their closure or in a broadcast. */
public class Lookups {
  public static long run(JavaSparkContext context, int jobs, boolean broadcast) {
    HashMap<Integer, Integer> map = new HashMap<>();
    for (int n = 0; n < 1_000_000; n++) {
      map.put(n, n * 3);
    }
    Broadcast<HashMap<Integer, Integer>> sent = broadcast ? context.broadcast(map) : null;
    HashMap<Integer, Integer> held = broadcast ? null : map;
    long total = 0;
    for (int job = 0; job < jobs; job++) {
      total += context.parallelize(List.of(job), 1)
          .map(n -> (held == null ? sent.value() : held).get(n))
          .first();
    }
    return total;
  }
}
