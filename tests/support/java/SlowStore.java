import java.io.IOException;
import java.net.URI;
import java.util.concurrent.locks.LockSupport;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;

/** Local files as slow://store/PATH, with a remote store's latency: fs.slow.CALL.ms for each call. */
public class SlowStore extends RawLocalFileSystem {
  @Override
  public URI getUri() {
    return URI.create("slow://store/");
  }

  @Override
  public String getScheme() {
    return "slow";
  }

  @Override
  public FileStatus[] listStatus(Path path) throws IOException {
    await("list");
    return super.listStatus(path);
  }

  @Override
  public FileStatus getFileStatus(Path path) throws IOException {
    FileStatus local = super.getFileStatus(path);
    return new FileStatus(
        local.getLen(), local.isDirectory(), 1, 1 << 27, local.getModificationTime(), local.getPath());
  }

  @Override
  public FSDataInputStream open(Path path, int bufferSize) throws IOException {
    await("open");
    return super.open(path, bufferSize);
  }

  @Override
  public boolean rename(Path from, Path to) throws IOException {
    await("rename");
    return super.rename(from, to);
  }

  private void await(String call) {
    LockSupport.parkNanos(1_000_000 * getConf().getLong("fs.slow." + call + ".ms", 0));
  }
}
