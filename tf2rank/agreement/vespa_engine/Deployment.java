import ai.vespa.models.evaluation.Model;
import ai.vespa.rankingexpression.importer.lightgbm.LightGBMImporter;
import ai.vespa.rankingexpression.importer.onnx.OnnxImporter;
import ai.vespa.rankingexpression.importer.vespa.VespaImporter;
import ai.vespa.rankingexpression.importer.xgboost.XGBoostImporter;
import com.yahoo.component.Version;
import com.yahoo.config.application.api.DeployLogger;
import com.yahoo.config.model.api.ValidationParameters;
import com.yahoo.config.model.application.provider.FilesApplicationPackage;
import com.yahoo.config.model.deploy.DeployState;
import com.yahoo.config.model.deploy.TestProperties;
import com.yahoo.config.provision.Zone;
import com.yahoo.schema.derived.RankProfileList;
import com.yahoo.vespa.config.search.RankProfilesConfig;
import com.yahoo.vespa.config.search.core.OnnxModelsConfig;
import com.yahoo.vespa.config.search.core.RankingConstantsConfig;
import com.yahoo.vespa.config.search.core.RankingExpressionsConfig;
import com.yahoo.vespa.model.VespaModel;
import com.yahoo.vespa.model.application.validation.Validation;
import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** An application as a config server prepares it. */
class Deployment {
    // These jars stand in for whichever release of Vespa 8 the application asks for.
    private static final Version RELEASE = new Version(8, 9999, 0);

    // Loading the XML grammars takes longer than the rest of a deployment, and most packages have the same XML.
    private static final Set<String> validXml = new HashSet<>();

    final DeployState state;
    final VespaModel model;
    final DistributedFiles files;
    private final List<DeployedSchema> schemas = new ArrayList<>();

    Deployment(File folder, Path scratch) throws Exception {
        DeployLogger silent = (level, message) -> {};
        var source = FilesApplicationPackage.fromDir(folder, Map.of());
        source.validateFileExtensions();
        var application = source.preprocess(Zone.defaultZone(), silent);
        String xml = allXml(new File(folder, FilesApplicationPackage.preprocessed));
        if (!validXml.contains(xml)) application.validateXML();
        validXml.add(xml);
        files = new DistributedFiles(folder, scratch);
        state = new DeployState.Builder()
                .applicationPackage(application)
                .properties(new TestProperties())
                .vespaVersion(RELEASE)
                .fileRegistry(files)
                .deployLogger(silent)
                .modelImporters(
                        List.of(new VespaImporter(), new OnnxImporter(), new XGBoostImporter(), new LightGBMImporter()))
                .build();
        model = new VespaModel(state);
        new Validation().validate(model, new ValidationParameters(), state);
        for (var cluster : model.getSearchClusters())
            for (var database : cluster.getDocumentDbs())
                schemas.add(new DeployedSchema(database.getDerivedConfiguration(), this));
    }

    private static String allXml(File folder) throws IOException {
        var text = new StringBuilder();
        for (File file : folder.listFiles((parent, name) -> name.endsWith(".xml")))
            text.append(file.getName()).append(Files.readString(file.toPath(), StandardCharsets.ISO_8859_1));
        return text.toString();
    }

    List<DeployedSchema> schemas() {
        return schemas;
    }

    DeployedSchema schema(String name) {
        return schemas.stream().filter(schema -> schema.name.equals(name)).findFirst().orElseThrow(() ->
                new IllegalArgumentException("no content cluster in services.xml has the document type " + name));
    }

    /** A stateless model or a rank profile, as a container loads it. */
    Model loaded(RankProfileList all, String name) {
        var ours = new RankProfilesConfig.Builder();
        var every = new RankProfilesConfig.Builder().rankprofile(all.getRankProfilesConfig()).build();
        for (var profile : every.rankprofile())
            if (profile.name().equals(name)) ours.rankprofile(new RankProfilesConfig.Rankprofile.Builder(profile));
        Model loaded = files.reader().importFrom(
                ours.build(),
                new RankingConstantsConfig.Builder().constant(all.getConstantsConfig()).build(),
                new RankingExpressionsConfig.Builder().expression(all.getExpressionsConfig()).build(),
                new OnnxModelsConfig.Builder().build()).get(name);
        if (loaded == null) throw new IllegalArgumentException("the deployed application has no model " + name);
        return loaded;
    }
}
