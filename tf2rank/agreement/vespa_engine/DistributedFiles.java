import ai.vespa.models.evaluation.RankProfilesConfigImporter;
import com.yahoo.config.FileReference;
import com.yahoo.config.application.api.FileRegistry;
import com.yahoo.filedistribution.fileacquirer.MockFileAcquirer;
import com.yahoo.searchlib.rankingexpression.RankingExpression;
import com.yahoo.searchlib.rankingexpression.parser.ParseException;
import com.yahoo.tensor.Tensor;
import com.yahoo.tensor.TensorType;
import com.yahoo.vespa.config.search.core.RankingConstantsConfig;
import com.yahoo.vespa.config.search.core.RankingExpressionsConfig;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Stands in for the config server's file distribution. */
class DistributedFiles implements FileRegistry {
    private final Map<String, File> files = new ConcurrentHashMap<>();
    private final File folder;
    private final Path scratch;

    DistributedFiles(File folder, Path scratch) {
        this.folder = folder;
        this.scratch = scratch;
    }

    private FileReference register(String name, File file) {
        files.put(name, file);
        return new FileReference(name);
    }

    @Override
    public FileReference addFile(String path) {
        File file = new File(folder, path);
        if (!file.exists()) throw new IllegalArgumentException("the package lacks the file " + path);
        return register(path.isEmpty() ? "application" : path, file);
    }

    @Override
    public FileReference addUri(String uri) {
        return new FileReference("not-fetched");
    }

    @Override
    public FileReference addBlob(String name, ByteBuffer blob) {
        try {
            Path file = Files.createTempFile(scratch, "blob", ".expression");
            byte[] content = new byte[blob.remaining()];
            blob.duplicate().get(content);
            return register(file.getFileName().toString(), Files.write(file, content).toFile());
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    @Override
    public List<Entry> export() {
        return files.keySet().stream().map(name -> new Entry(name, new FileReference(name))).toList();
    }

    Reader reader() {
        return new Reader();
    }

    /** Opens up Vespa's readers of distributed files. */
    class Reader extends RankProfilesConfigImporter {
        Reader() {
            super(MockFileAcquirer.returnFiles(files), null);
        }

        Tensor tensor(RankingConstantsConfig.Constant constant) {
            return readTensorFromFile(constant.name(), TensorType.fromSpec(constant.type()), constant.fileref());
        }

        RankingExpression expression(RankingExpressionsConfig.Expression expression) throws ParseException {
            return readExpressionFromFile(expression.name(), expression.fileref());
        }
    }
}
