import com.yahoo.searchlib.rankingexpression.RankingExpression;
import com.yahoo.searchlib.rankingexpression.Reference;
import com.yahoo.searchlib.rankingexpression.parser.ParseException;
import com.yahoo.searchlib.rankingexpression.rule.CompositeNode;
import com.yahoo.searchlib.rankingexpression.rule.ExpressionNode;
import com.yahoo.searchlib.rankingexpression.rule.ReferenceNode;
import com.yahoo.searchlib.rankingexpression.rule.TensorFunctionNode;
import com.yahoo.tensor.Tensor;
import com.yahoo.tensor.TensorType;
import com.yahoo.tensor.functions.Generate;
import com.yahoo.vespa.config.search.RankProfilesConfig;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;

/** A rank profile as content nodes get it: a list of properties, with all that it inherits written out. */
class Profile {
    final String name;
    private final DeployedSchema schema;
    private final Map<String, List<String>> properties = new HashMap<>();
    private final Map<String, RankingExpression> functions = new HashMap<>();
    private final Map<String, Tensor> constants = new HashMap<>();

    Profile(RankProfilesConfig.Rankprofile config, DeployedSchema schema) {
        this.name = config.name();
        this.schema = schema;
        for (var property : config.fef().property())
            properties.computeIfAbsent(property.name(), key -> new ArrayList<>()).add(property.value());
    }

    static String call(String function) {
        return "rankingExpression(" + function + ")";
    }

    List<String> all(String property) {
        return properties.getOrDefault(property, List.of());
    }

    String property(String property) {
        return all(property).stream().findFirst().orElse(null);
    }

    /** The feature that a phase ranks by: "first", "second" or "global". Null if the phase does not run. */
    String phase(String phase) {
        String count =
                property("vespa." + (phase.equals("global") ? "globalphase.rerankcount" : "hitcollector.heapsize"));
        String feature = property("vespa.rank." + phase + "phase");
        if (phase.equals("first")) return feature == null ? "nativeRank" : feature;
        return "0".equals(count) ? null : feature;
    }

    String lastPhase() {
        return phase("global") != null ? "global" : phase("second") != null ? "second" : "first";
    }

    TensorType inputType(String input) {
        return type(property("vespa.type.query." + input));
    }

    TensorType attributeType(String field) {
        return type(property("vespa.type.attribute." + field));
    }

    private static TensorType type(String spec) {
        return spec == null ? TensorType.empty : TensorType.fromSpec(spec);
    }

    /** The body of rankingExpression(f), as deployment rewrote it. Null for any other feature. */
    synchronized RankingExpression function(String feature) {
        return functions.computeIfAbsent(feature, key -> {
            String text = property(key + ".rankingScript"), file = property(key + ".expressionName");
            try {
                return text != null ? new RankingExpression(text) : file != null ? schema.expressionInFile(file) : null;
            } catch (ParseException error) {
                throw new IllegalArgumentException("the deployed text of " + key + " cannot be parsed", error);
            }
        });
    }

    synchronized Tensor constant(String constant) {
        return constants.computeIfAbsent(constant, key -> {
            String value = property("constant(" + key + ").value"), type = property("constant(" + key + ").type");
            return value == null ? schema.constantInFile(key) : Tensor.from(type(type), value);
        });
    }

    /** The features that a function reads itself. */
    Set<Reference> reads(String feature) {
        var found = new LinkedHashSet<Reference>();
        RankingExpression function = function(feature);
        if (function != null) collect(function.getRoot(), Set.of(), found);
        return found;
    }

    private static void collect(ExpressionNode node, Set<String> indexes, Set<Reference> found) {
        if (node instanceof ReferenceNode reference) {
            boolean isIndex = reference.getArguments().isEmpty() && indexes.contains(reference.getName());
            if (!isIndex) found.add(reference.reference());
            return;
        }
        var inScope = indexes;
        if (node instanceof TensorFunctionNode tensor && tensor.function() instanceof Generate<Reference> generate) {
            inScope = new HashSet<>(indexes);
            inScope.addAll(generate.type(null).dimensionNames());
        } else if (node instanceof TensorFunctionNode tensor) {
            // The cells of a literal and the indexes of a slice are not among a node's children.
            tensor.withTransformedExpressions(part -> {
                collect(part, indexes, found);
                return part;
            });
        }
        if (node instanceof CompositeNode composite)
            for (ExpressionNode child : composite.children()) collect(child, inScope, found);
    }

    /** These features, and all that they read through functions. */
    Set<String> below(Collection<String> features) {
        var found = new LinkedHashSet<>(features);
        for (var waiting = new ArrayDeque<>(found); !waiting.isEmpty(); )
            for (Reference read : reads(waiting.pop()))
                if (found.add(read.toString())) waiting.push(read.toString());
        return found;
    }

    /** The features behind these functions of a parent that have another body, type or value here. */
    Set<String> changesTo(Profile parent, List<String> names) {
        Set<String> changed = parent.below(names.stream().map(Profile::call).toList());
        changed.removeIf(feature -> definition(feature).equals(parent.definition(feature)));
        return changed;
    }

    private String definition(String feature) {
        if (feature.startsWith("query(")) return inputType(argumentOf(feature)) + " " + property(feature);
        if (feature.startsWith("constant(")) return Objects.toString(property(feature + ".value"));
        return function(feature) == null ? "" : function(feature).getRoot().toString();
    }

    static String argumentOf(String feature) {
        return feature.substring(feature.indexOf('(') + 1, feature.length() - 1);
    }
}
