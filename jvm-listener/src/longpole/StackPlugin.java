package longpole;

import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.api.plugin.SparkPlugin;
import org.apache.spark.rpc.RpcCallContext;
import org.apache.spark.rpc.RpcEndpoint;
import org.apache.spark.rpc.RpcEnv;
import scala.PartialFunction;
import scala.runtime.AbstractPartialFunction;
import scala.runtime.BoxedUnit;

/**
 * Lets the driver ask a Spark 3 executor for one task's stack, as Spark 4 does by itself. Spark 3
 * can only dump all threads with their locks, which walks the heap.
 */
public final class StackPlugin implements SparkPlugin, ExecutorPlugin {
  static final String ENDPOINT = "longpole-stacks";

  @Override
  public DriverPlugin driverPlugin() {
    return null;
  }

  @Override
  public ExecutorPlugin executorPlugin() {
    return this;
  }

  @Override
  public void init(PluginContext context, Map<String, String> settings) {
    try {
      RpcEnv rpc = SparkEnv.get().rpcEnv();
      rpc.setupEndpoint(ENDPOINT, new Endpoint(rpc));
    } catch (Throwable thrown) {
      // An executor whose plugin throws does not start. This one just goes unsampled.
    }
  }

  /** Takes a task id, and gives its frames. Both are types that any class loader has. */
  private static final class Endpoint implements RpcEndpoint {
    private final RpcEnv rpc;

    Endpoint(RpcEnv rpc) {
      this.rpc = rpc;
    }

    @Override
    public RpcEnv rpcEnv() {
      return rpc;
    }

    @Override
    public PartialFunction<Object, BoxedUnit> receiveAndReply(RpcCallContext call) {
      return new Answer(call);
    }
  }

  private static final class Answer extends AbstractPartialFunction<Object, BoxedUnit> {
    private final RpcCallContext call;

    Answer(RpcCallContext call) {
      this.call = call;
    }

    @Override
    public boolean isDefinedAt(Object message) {
      return message instanceof Long;
    }

    @Override
    public BoxedUnit apply(Object taskId) {
      Object[] frames = {};
      try {
        List<Object> stack = Threads.stacksOf(Collections.singleton((Long) taskId), ms -> {}).get(taskId);
        frames = stack == null ? frames : stack.toArray();
      } catch (Throwable thrown) {
        // An Error that escapes an endpoint ends the executor.
      }
      call.reply(frames);
      return BoxedUnit.UNIT;
    }
  }
}
