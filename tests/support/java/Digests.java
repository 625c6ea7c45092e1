import java.security.MessageDigest;
import org.apache.spark.sql.api.java.UDF1;

/** One costly function, with a digest that all tasks share and with one for each task. */
public class Digests {
  private static MessageDigest shared;

  public static class Shared implements UDF1<Long, Integer> {
    @Override
    public Integer call(Long number) throws Exception {
      synchronized (Digests.class) {
        shared = shared == null ? MessageDigest.getInstance("MD5") : shared;
        return stretch(shared, number);
      }
    }
  }

  public static class Own implements UDF1<Long, Integer> {
    private transient MessageDigest own;

    @Override
    public Integer call(Long number) throws Exception {
      own = own == null ? MessageDigest.getInstance("MD5") : own;
      return stretch(own, number);
    }
  }

  private static int stretch(MessageDigest digest, long number) {
    byte[] bytes = Long.toString(number).getBytes();
    for (int round = 0; round < 70_000; round++) {
      bytes = digest.digest(bytes);
    }
    return bytes[0];
  }
}
