import ai.vespa.models.evaluation.FunctionEvaluator;
import ai.vespa.models.evaluation.Model;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.yahoo.document.Document;
import com.yahoo.search.Query;
import com.yahoo.tensor.IndexedTensor;
import com.yahoo.tensor.Tensor;
import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;

/**
 * Puts packages through Vespa's own code. Each line of standard input is a JSON request, and gets one line in answer.
 *
 * Deployment, the feed parser, the query parser and the evaluator are Vespa's. What Vespa does in C++ is ours: checking
 * a profile (RankSetup) and reading a feature (Hit).
 */
public class Judge {
    private static final ObjectMapper JSON = new ObjectMapper();

    // A content node runs functions one after another, so the stack of the evaluator that stands in for it is no limit.
    static final long CONTENT_NODE_STACK = 64 << 20;

    private final JsonNode request;
    private final String profileName;
    private final List<String> functions = new ArrayList<>();
    private volatile String stage = "deployment";
    private volatile String server; // whose stack is in use

    public static void main(String[] arguments) throws IOException {
        ProcessHandle.current().parent()
                .ifPresent(parent -> parent.onExit().thenRun(() -> Runtime.getRuntime().halt(1)));
        PrintStream answers = System.out;
        System.setOut(System.err);
        var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = requests.readLine()) != null; ) {
            answers.write(JSON.writeValueAsBytes(new Judge(JSON.readTree(line)).answer()));
            answers.write('\n');
            answers.flush();
        }
        System.exit(0);
    }

    private Judge(JsonNode request) {
        this.request = request;
        this.profileName = request.get("profile").asText();
        request.get("functions").forEach(function -> functions.add(function.asText()));
    }

    private ObjectNode answer() {
        File folder = new File(request.get("folder").asText());
        Path scratch = Path.of(request.get("scratch").asText());
        try {
            Deployment deployed = on("config server", () -> new Deployment(folder, scratch));
            if (request.get("schema").isNull()) return on("container", () -> serve(deployed));
            DeployedSchema schema = deployed.schema(request.get("schema").asText());
            ObjectNode answer = on("content node", () -> rank(deployed, schema));
            stage = "loading the profile for the schema's global phase";
            if (schema.hasGlobalPhase()) on("container", () -> deployed.loaded(schema.configs, profileName));
            return answer;
        } catch (Throwable error) {
            error.printStackTrace();
            ObjectNode answer = JSON.createObjectNode().put("stage", stage);
            for (Throwable cause = error; cause != null; cause = cause.getCause()) {
                if (cause instanceof StackOverflowError) return answer.put("overflowed", server);
                if (cause instanceof OutOfMemoryError || cause instanceof LinkageError)
                    return answer.put("failed", cause.toString());
            }
            return answer.put("refused", messages(error));
        }
    }

    /** Runs the work with the stack that it has on that kind of server. */
    private <T> T on(String server, Callable<T> work) throws Throwable {
        this.server = server;
        var task = new FutureTask<>(work);
        new Thread(null, task, server, request.get("stacks").path(server).asLong(CONTENT_NODE_STACK)).start();
        try {
            return task.get();
        } catch (ExecutionException error) {
            throw error.getCause();
        }
    }

    private static String messages(Throwable error) {
        String message = error.getMessage() == null ? error.toString() : error.getMessage();
        if (error.getCause() == null) return message;
        // An exception that only wraps another has that one's text for its message.
        return (message.equals(error.getCause().toString()) ? "" : message + ": ") + messages(error.getCause());
    }

    /** As the model-evaluation API binds a request's parameters. */
    private ObjectNode serve(Deployment deployed) {
        stage = "loading the deployed model";
        Model model = deployed.loaded(deployed.model.rankProfileList(), profileName);
        ObjectNode answer = JSON.createObjectNode();
        ArrayNode rows = answer.putArray(profileName);
        for (JsonNode row : request.get("rows")) {
            ObjectNode values = rows.addObject();
            JsonNode parameters = row.get("parameters");
            for (String function : functions) {
                stage = "evaluating " + function;
                FunctionEvaluator evaluator = model.evaluatorOf(function);
                evaluator.function().argumentTypes().forEach((name, type) -> {
                    if (parameters.has(name)) evaluator.bind(name, Tensor.from(type, parameters.get(name).asText()));
                });
                write(evaluator.evaluate(), values.putObject(function));
            }
        }
        return JSON.createObjectNode().set("profiles", answer);
    }

    /** The model's own profile, and each that inherits it and changes what its functions read. */
    private ObjectNode rank(Deployment deployed, DeployedSchema schema) throws Exception {
        stage = "the check of its rank profiles";
        for (DeployedSchema any : deployed.schemas())
            for (Profile profile : any.profiles()) new RankSetup(profile, any).check();
        Profile ours = schema.profile(profileName);
        new RankSetup(ours, schema).checkInheritedInputs();

        ObjectNode answer = JSON.createObjectNode();
        evaluate(schema, ours, answer.putArray(profileName), Set.of());
        for (Profile heir : schema.heirsOf(profileName)) {
            Set<String> changed = heir.changesTo(ours, functions);
            if (!changed.isEmpty()) evaluate(schema, heir, answer.putArray(heir.name), changed);
        }
        return JSON.createObjectNode().set("profiles", answer);
    }

    private void evaluate(DeployedSchema schema, Profile profile, ArrayNode rows, Set<String> changed)
            throws Exception {
        boolean isOurs = profile.name.equals(profileName);
        String place = isOurs ? "" : " for the profile " + profile.name;
        for (JsonNode row : request.get("rows")) {
            stage = "the feed parser";
            Document document = schema.parseDocument(row.get("document").asText());
            stage = "the query parser" + place;
            Query query = schema.parseQuery(row.get("query").asText(), profileName, profile);
            var hit = new Hit(profile, document, query.getRanking().getFeatures()::getObject);
            row.path("given").properties().forEach(given -> hit.give(given.getKey(), given.getValue()));
            // An heir may take an input from elsewhere. That is its own affair, as a binding is.
            row.path("inputs").properties().forEach(input -> {
                if (changed.contains(input.getKey())) hit.give(input.getKey(), input.getValue());
            });
            ObjectNode values = rows.addObject();
            for (String function : functions) {
                stage = "evaluating " + function + place;
                write(hit.tensor(Profile.call(function)), values.putObject(function));
            }
            if (isOurs && request.hasNonNull("relevance")) {
                String phase = profile.lastPhase();
                stage = "evaluating the " + phase + " phase, which decides the order";
                write(hit.phase(phase), values.putObject(request.get("relevance").asText()));
            }
        }
    }

    private static void write(Tensor value, ObjectNode entry) {
        ArrayNode cells = entry.put("type", value.type().toString()).putArray("cells");
        if (value instanceof IndexedTensor dense)
            for (long cell = 0; cell < dense.size(); cell++) cells.add(dense.get(cell));
    }
}
