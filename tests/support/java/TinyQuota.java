import java.io.FileOutputStream;
import java.io.IOException;
import java.net.URI;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.util.Progressable;

/** The local disk as an HDFS that creates any file, and has room for four bytes in it. */
public class TinyQuota extends RawLocalFileSystem {
  @Override
  public URI getUri() {
    return URI.create("hdfs:///");
  }

  @Override
  public FSDataOutputStream create(
      Path path, FsPermission access, boolean over, int buffer, short copies, long block,
      Progressable progress) throws IOException {
    FileOutputStream file =
        new FileOutputStream(pathToFile(path)) {
          @Override
          public void write(byte[] data, int start, int length) throws IOException {
            if (length > 4) {
              throw new IOException("over the quota");
            }
            super.write(data, start, length);
          }
        };
    return new FSDataOutputStream(file, null);
  }
}
