import java.io.File;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Paths;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/** HDFS and YARN on loopback, until standard input closes. The arguments are its users. */
public class MiniCluster {
  public static void main(String[] users) throws Exception {
    Configuration conf = new YarnConfiguration();
    conf.setInt("dfs.replication", 1);
    conf.set("yarn.resourcemanager.hostname", "127.0.0.1");
    conf.set("yarn.nodemanager.hostname", "127.0.0.1");
    conf.setInt("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", 100);
    conf.setBoolean("yarn.nodemanager.disk-health-checker.enable", false);
    conf.setFloat("yarn.scheduler.capacity.maximum-am-resource-percent", 1);
    conf.set("yarn.scheduler.capacity.root.queues", "default");
    conf.setInt("yarn.scheduler.capacity.root.default.capacity", 100);
    conf.setInt("yarn.minicluster.yarn.nodemanager.resource.memory-mb", 8192);
    conf.setInt("yarn.nodemanager.resource.cpu-vcores", 1000);
    conf.setInt("yarn.scheduler.maximum-allocation-vcores", 1000);
    // Kills containers that use more memory than they asked for, as a real cluster does.
    conf.setBoolean("yarn.minicluster.control-resource-monitoring", true);
    conf.setBoolean("yarn.nodemanager.resource.memory.enforced", false); // That is, by cgroups.
    conf.setBoolean("yarn.nodemanager.vmem-check-enabled", false);
    conf.setInt("yarn.nodemanager.resource-monitor.interval-ms", 500);
    FileSystem files =
        new MiniDFSCluster.Builder(conf, new File("hdfs").getAbsoluteFile()).build().getFileSystem();
    for (String user : users) {
      files.mkdirs(new Path("/user", user));
      files.setOwner(new Path("/user", user), user, user);
    }
    // Anyone may add to these, and remove only what is theirs, as Spark's manual advises.
    for (String folder : new String[] {"/logs", "/shared"}) {
      files.mkdirs(new Path(folder));
      files.setPermission(new Path(folder), new FsPermission((short) 01777));
    }

    MiniYARNCluster yarn = new MiniYARNCluster("yarn", 1, 1, 1);
    yarn.init(conf);
    yarn.start();
    yarn.waitForNodeManagersToConnect(60_000);
    Configuration forClients = new Configuration(yarn.getConfig());
    forClients.unset("net.topology.node.switch.mapping.impl"); // A class of the test jar.
    try (OutputStream out = Files.newOutputStream(Paths.get("conf", "core-site.xml"))) {
      forClients.writeXml(out);
    }
    Files.copy(Paths.get("conf", "core-site.xml"), Paths.get("conf", "yarn-site.xml"));
    System.out.println(files.getUri());
    System.in.read();
    ProcessHandle.current().descendants().forEach(ProcessHandle::destroyForcibly); // Containers.
    Runtime.getRuntime().halt(0);
  }
}
