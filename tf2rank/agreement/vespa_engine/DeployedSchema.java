import com.yahoo.container.QrSearchersConfig;
import com.yahoo.container.jdisc.HttpRequest;
import com.yahoo.document.Document;
import com.yahoo.document.DocumentTypeManager;
import com.yahoo.document.DocumentUpdate;
import com.yahoo.document.config.DocumentmanagerConfig;
import com.yahoo.document.json.JsonFeedReader;
import com.yahoo.prelude.query.NearestNeighborItem;
import com.yahoo.schema.Schema;
import com.yahoo.schema.derived.DerivedConfiguration;
import com.yahoo.schema.derived.RankProfileList;
import com.yahoo.search.Query;
import com.yahoo.search.config.SchemaInfoConfig;
import com.yahoo.search.query.parser.Parsable;
import com.yahoo.search.query.parser.ParserEnvironment;
import com.yahoo.search.query.profile.compiled.CompiledQueryProfile;
import com.yahoo.search.schema.SchemaInfo;
import com.yahoo.search.yql.YqlParser;
import com.yahoo.searchlib.rankingexpression.RankingExpression;
import com.yahoo.searchlib.rankingexpression.parser.ParseException;
import com.yahoo.tensor.Tensor;
import com.yahoo.vespa.config.search.RankProfilesConfig;
import com.yahoo.vespa.config.search.core.RankingConstantsConfig;
import com.yahoo.vespa.config.search.core.RankingExpressionsConfig;
import com.yahoo.vespaxmlparser.FeedOperation;
import java.io.ByteArrayInputStream;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** What deployment makes of one schema: its rank profiles and their files, and the parsers of documents and queries. */
class DeployedSchema {
    final String name;
    final Schema source;
    final boolean isStreamed;
    final RankProfileList configs;
    private final DocumentTypeManager documentTypes;
    private final Deployment deployment;
    private final SchemaInfo schemaInfo;
    private final CompiledQueryProfile defaultQueryProfile;
    private final Map<String, Profile> profiles = new LinkedHashMap<>();
    private final Map<String, RankingExpressionsConfig.Expression> expressionFiles = new HashMap<>();
    private final Map<String, RankingConstantsConfig.Constant> constantFiles = new HashMap<>();
    private final Map<String, Tensor> constants = new HashMap<>();

    DeployedSchema(DerivedConfiguration derived, Deployment deployment) {
        this.deployment = deployment;
        source = derived.getSchema();
        name = source.getName();
        isStreamed = derived.isStreaming();
        documentTypes = new DocumentTypeManager(deployment.model.getConfig(DocumentmanagerConfig.class, ""));
        var schemaConfig = new SchemaInfoConfig.Builder();
        derived.getSchemaInfo().getConfig(schemaConfig);
        schemaInfo = new SchemaInfo(schemaConfig.build(), new QrSearchersConfig.Builder().build());
        defaultQueryProfile = deployment.state.getQueryProfiles().getRegistry().compile().findQueryProfile(null);

        configs = derived.getRankProfileList();
        new RankProfilesConfig.Builder().rankprofile(configs.getRankProfilesConfig()).build().rankprofile()
                .forEach(profile -> profiles.put(profile.name(), new Profile(profile, this)));
        new RankingExpressionsConfig.Builder().expression(configs.getExpressionsConfig()).build().expression()
                .forEach(file -> expressionFiles.put(file.name(), file));
        new RankingConstantsConfig.Builder().constant(configs.getConstantsConfig()).build().constant()
                .forEach(file -> constantFiles.put(file.name(), file));
    }

    /** If one of a schema's profiles has a global phase, containers load them all. */
    boolean hasGlobalPhase() {
        return profiles().stream().anyMatch(profile -> profile.property("vespa.rank.globalphase") != null);
    }

    Collection<Profile> profiles() {
        return profiles.values();
    }

    Profile profile(String name) {
        if (!profiles.containsKey(name))
            throw new IllegalArgumentException("the deployed application has no rank profile " + name);
        return profiles.get(name);
    }

    List<Profile> heirsOf(String parent) {
        return profiles().stream().filter(profile -> inherits(profile.name, parent)).toList();
    }

    List<Profile> ancestorsOf(String heir) {
        return profiles().stream().filter(profile -> inherits(heir, profile.name)).toList();
    }

    private boolean inherits(String heir, String parent) {
        var declared = deployment.state.rankProfileRegistry().get(source, heir);
        return declared != null && !heir.equals(parent) && declared.inherits(parent);
    }

    RankingExpression expressionInFile(String name) throws ParseException {
        return deployment.files.reader().expression(expressionFiles.get(name));
    }

    /** Null if no file holds it. */
    synchronized Tensor constantInFile(String name) {
        if (!constantFiles.containsKey(name)) return null;
        return constants.computeIfAbsent(name, key -> deployment.files.reader().tensor(constantFiles.get(key)));
    }

    /** The document that a put makes, or that an update makes of an empty one. */
    Document parseDocument(String json) throws Exception {
        FeedOperation operation = new JsonFeedReader(bytes("[" + json + "]"), documentTypes).read();
        if (operation.getType() == FeedOperation.Type.DOCUMENT) return operation.getDocumentPut().getDocument();
        DocumentUpdate update = operation.getDocumentUpdate();
        var document = new Document(update.getType(), update.getId());
        update.applyTo(document);
        return document;
    }

    /** A request that selects the profile `selected`, sent to `profile` instead. */
    @SuppressWarnings("unchecked")
    Query parseQuery(String body, String selected, Profile profile) throws Exception {
        // What the search handler does with a POST. The class is not public.
        Class<?> flattener = Class.forName("com.yahoo.search.handler.Json2SingleLevelMap");
        var constructor = flattener.getDeclaredConstructor(InputStream.class);
        var parse = flattener.getDeclaredMethod("parse");
        constructor.setAccessible(true);
        parse.setAccessible(true);
        var parameters = (Map<String, String>) parse.invoke(constructor.newInstance(bytes(body)));
        parameters.replace("ranking.profile", selected, profile.name);
        Query query = new Query.Builder()
                .setRequest(HttpRequest.createTestRequest("/search/", com.yahoo.jdisc.http.HttpRequest.Method.POST))
                .setRequestMap(parameters)
                .setQueryProfile(defaultQueryProfile)
                .setSchemaInfo(schemaInfo)
                .build();
        if (!query.getRanking().getProfile().equals(profile.name))
            throw new IllegalArgumentException("the query does not select the rank profile " + selected);
        var tree = new YqlParser(new ParserEnvironment()).parse(new Parsable().setQuery(parameters.get("yql")));
        if (tree.getRoot() instanceof NearestNeighborItem nearest) {
            // A query's vector may have wider or narrower cells than the field.
            var vector = profile.inputType(nearest.getQueryTensorName());
            if (!vector.dimensions().equals(profile.attributeType(nearest.getIndexName()).dimensions()))
                throw new IllegalArgumentException("the query vector is not of the type of " + nearest.getIndexName());
        }
        return query;
    }

    private static InputStream bytes(String text) {
        return new ByteArrayInputStream(text.getBytes(StandardCharsets.UTF_8));
    }
}
