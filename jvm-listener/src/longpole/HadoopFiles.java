package longpole;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.nio.file.AccessDeniedException;
import java.nio.file.Files;
import java.nio.file.StandardCopyOption;
import java.security.PrivilegedExceptionAction;
import java.util.Arrays;
import java.util.Base64;
import java.util.Map;
import java.util.Set;
import java.util.StringJoiner;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Options.Rename;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.security.AccessControlException;
import org.apache.hadoop.security.UserGroupInformation;

/**
 * Hadoop's file systems, for the journal and for Python's filesystems/hadoop.py, which says what
 * the requests are. It needs no Spark, so that it also runs on a Hadoop client's class path.
 */
public final class HadoopFiles implements Function<String, String> {
  static final FsPermission OWNER_FOLDER = new FsPermission((short) 0700);
  private static final FsPermission OWNER_FILE = new FsPermission((short) 0600);
  private static final int OTHERS_WRITE = 0022;
  private static final int STICKY = 01000;

  private final Configuration conf;
  private final UserGroupInformation user;
  // Where an application turns Hadoop's own cache off, each look-up would open a new client.
  private final Map<String, FileSystem> opened = new ConcurrentHashMap<>();
  private final Set<Path> folders = ConcurrentHashMap.newKeySet();

  HadoopFiles(Configuration conf, UserGroupInformation user) {
    this.conf = conf;
    this.user = user;
  }

  /** Answers each line of its input with a line. */
  public static void main(String[] none) throws IOException {
    PrintStream replies = System.out;
    System.setOut(System.err);
    Configuration conf = new Configuration();
    conf.setInt("ipc.client.connect.max.retries", 1);
    conf.setInt("ipc.client.connect.max.retries.on.timeouts", 0);
    conf.setInt("ipc.client.connect.timeout", 3000);
    conf.setInt("ipc.client.rpc-timeout.ms", 60_000);
    conf.setInt("dfs.client.failover.max.attempts", 4);
    HadoopFiles files = new HadoopFiles(conf, UserGroupInformation.getCurrentUser());
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String request; (request = requests.readLine()) != null; ) {
      replies.println(files.apply(request));
      replies.flush();
    }
    Runtime.getRuntime().halt(0);
  }

  @Override
  public String apply(String request) {
    try {
      return "ok " + answer(request.split(" ", -1));
    } catch (Exception | LinkageError thrown) {
      if (String.valueOf(thrown.getMessage()).contains("closed")) {
        opened.clear(); // The application may close a file system that it shares with us.
      }
      boolean denied =
          thrown instanceof AccessControlException || thrown instanceof AccessDeniedException;
      boolean absent = thrown instanceof FileNotFoundException;
      return (absent ? "absent" : denied ? "denied" : "failed") + " " + encoded(thrown.toString());
    }
  }

  private String answer(String[] words) throws Exception {
    String subject = URLDecoder.decode(words[1], "UTF-8");
    if (words[0].equals("opens")) {
      return opens(subject) ? "yes" : "";
    }
    Path path = new Path(subject);
    switch (words[0]) {
      case "stat":
        return described(of(path).getFileStatus(path));
      case "list":
        return described(of(path).listStatus(path));
      case "read":
        return read(path, Long.parseLong(words[2]), Long.parseLong(words[3]));
      case "write":
        byte[] data = Base64.getDecoder().decode(words[4]);
        write(path, URLDecoder.decode(words[2], "UTF-8"), data, words[3].equals("shared"));
        return "";
      case "delete":
        delete(path);
        return "";
      default:
        throw new IllegalArgumentException(words[0]);
    }
  }

  private boolean opens(String scheme) {
    try {
      return FileSystem.getFileSystemClass(scheme, conf) != null;
    } catch (IOException | RuntimeException | LinkageError noConnector) {
      return false;
    }
  }

  FileSystem of(Path path) throws Exception {
    String key = path.toUri().getScheme() + "://" + path.toUri().getAuthority();
    FileSystem files = opened.get(key);
    if (files == null) {
      files = user.doAs((PrivilegedExceptionAction<FileSystem>) () -> path.getFileSystem(conf));
      // The checksumming local file system leaves .crc files about.
      files = files instanceof LocalFileSystem ? ((LocalFileSystem) files).getRaw() : files;
      opened.put(key, files);
    }
    return files;
  }

  String userName() {
    return user.getShortUserName();
  }

  boolean isOwn(Path path) throws Exception {
    if (isLocal(path)) {
      return Files.getOwner(local(path)).getName().equals(System.getProperty("user.name"));
    }
    return of(path).getFileStatus(path).getOwner().equals(userName());
  }

  static boolean isLocal(Path path) {
    return "file".equals(path.toUri().getScheme());
  }

  /** Writes a file of the history at {@code root}. Readers see the old one or the new one. */
  void write(Path root, String name, byte[] data, boolean shared) throws Exception {
    Path path = new Path(root, name);
    Path temporary = new Path(path.getParent(), "." + UUID.randomUUID() + ".tmp");
    FileSystem files = of(root);
    try {
      if (!folders.contains(path.getParent())) {
        makeFolder(root, path.getParent(), shared);
        folders.add(path.getParent());
      }
      if (isLocal(root)) {
        writeLocally(local(temporary), local(path), data, shared);
      } else if (Arrays.asList("hdfs", "viewfs").contains(files.getUri().getScheme())) {
        OutputStream out = create(files, temporary, shared);
        try {
          put(out, data);
          replace(files, temporary, path);
        } catch (Exception failed) {
          files.delete(temporary, false); // Over a space quota, each retry would leave a file.
          throw failed;
        }
      } else {
        // An object store shows an object only once it is whole.
        put(create(files, path, shared), data);
      }
    } catch (IOException failed) {
      folders.clear();
      throw failed;
    }
  }

  void delete(Path path) throws Exception {
    of(path).delete(path, false);
  }

  /** As store/folder.py does: where others may add to a history, they may add to its folders. */
  private void makeFolder(Path root, Path folder, boolean shared) throws Exception {
    FileSystem files = of(root);
    FsPermission access = shared ? FsPermission.getDirDefault() : OWNER_FOLDER;
    if (!files.exists(root)) {
      files.mkdirs(root, access);
    }
    if (!files.exists(folder)) {
      files.mkdirs(folder, access);
      int mode = files.getFileStatus(root).getPermission().toShort();
      if ((mode & OTHERS_WRITE) != 0) {
        files.setPermission(folder, new FsPermission((short) (shared ? mode : mode | STICKY)));
      }
    }
  }

  /** Without its native library, Hadoop would start a chmod process for each file. */
  private static void writeLocally(
      java.nio.file.Path name, java.nio.file.Path target, byte[] data, boolean shared)
      throws IOException {
    java.nio.file.Path temporary = shared ? name : Files.createTempFile(name.getParent(), ".", null);
    try {
      Files.move(Files.write(temporary, data), target, StandardCopyOption.ATOMIC_MOVE);
    } finally {
      Files.deleteIfExists(temporary);
    }
  }

  private static java.nio.file.Path local(Path path) {
    return new File(path.toUri().getPath()).toPath();
  }

  private static OutputStream create(FileSystem files, Path path, boolean shared)
      throws IOException {
    FsPermission access =
        shared
            ? FsPermission.getFileDefault().applyUMask(FsPermission.getUMask(files.getConf()))
            : OWNER_FILE;
    short replicas = files.getDefaultReplication(path);
    long blockSize = files.getDefaultBlockSize(path);
    return files.create(path, access, true, 1 << 16, replicas, blockSize, null);
  }

  private static void put(OutputStream file, byte[] data) throws IOException {
    try (OutputStream out = file) {
      out.write(data);
    }
  }

  /** The public way, FileContext, opens a second client, and refuses once the JVM is exiting. */
  private static void replace(FileSystem files, Path from, Path to) throws Exception {
    Method rename =
        FileSystem.class.getDeclaredMethod("rename", Path.class, Path.class, Rename[].class);
    rename.setAccessible(true);
    try {
      rename.invoke(files, from, to, new Rename[] {Rename.OVERWRITE});
    } catch (InvocationTargetException refused) {
      throw refused.getCause() instanceof Exception ? (Exception) refused.getCause() : refused;
    }
  }

  private String read(Path path, long start, long most) throws Exception {
    ByteArrayOutputStream data = new ByteArrayOutputStream();
    byte[] piece = new byte[1 << 16];
    try (FSDataInputStream in = of(path).open(path)) {
      in.seek(start);
      for (int size = 0; size >= 0 && data.size() < most; ) {
        size = in.read(piece, 0, (int) Math.min(piece.length, most - data.size()));
        data.write(piece, 0, Math.max(size, 0));
      }
    }
    return Base64.getEncoder().encodeToString(data.toByteArray());
  }

  private static String described(FileStatus... files) {
    StringJoiner all = new StringJoiner(" ");
    for (FileStatus file : files) {
      long size = file.isDirectory() ? -1 : file.getLen();
      all.add(encoded(file.getPath().getName()) + "," + size + "," + file.getModificationTime());
    }
    return all.toString();
  }

  private static String encoded(String text) {
    try {
      return URLEncoder.encode(text, "UTF-8");
    } catch (IOException impossible) {
      throw new IllegalStateException(impossible);
    }
  }
}
