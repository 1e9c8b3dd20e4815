import com.yahoo.searchlib.rankingexpression.RankingExpression;
import com.yahoo.searchlib.rankingexpression.Reference;
import com.yahoo.searchlib.rankingexpression.parser.ParseException;
import com.yahoo.searchlib.rankingexpression.rule.ReferenceNode;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * Stands in for vespa-verify-ranksetup, the C++ program with which a config server checks each profile. Java's part of
 * a deployment takes any unknown name for a rank feature.
 */
class RankSetup {
    private static final int MAX_DEPTH = 256;

    // The features of searchlib/src/vespa/searchlib/features/setup.cpp, by what their first argument must be.
    private static final Set<String> OF_AN_INDEX = words("""
            bm25 elementCompleteness elementSimilarity fieldLength fieldMatch fieldTermMatch textSimilarity""");
    private static final Set<String> OF_A_FIELD = words("age attributeMatch freshness matchCount matches");
    private static final Set<String> OF_ANY_FIELDS = words("""
            nativeAttributeMatch nativeFieldMatch nativeProximity nativeRank""");
    private static final Set<String> OF_SOMETHING = words("""
            attribute averageFieldLength bm25_for_labels closeness closest constant debugAttributeWait debugWait
            distance distanceToPath dotProduct elementwise euclideanDistance flowCompleteness foreach
            great_circle_distance itemRawScore jaroWinklerDistance onnx onnxModel proximity query queryCompleteness
            queryTermDocumentFrequency rawScore reverseProximity subqueries tensorFromLabels tensorFromLabelsWithOffset
            tensorFromStructs tensorFromWeightedSet term termDistance termEditDistance termFieldMd termInfo value""");
    private static final Set<String> OF_NOTHING = words("""
            fieldInfo firstPhase firstPhaseMax firstPhaseRank globalSequence match nativeDotProduct now num_docs_indexed
            queryTermCount random randomNormal randomNormalStable rankingExpression secondPhase""");

    private final Profile profile;
    private final DeployedSchema schema;
    private final Map<String, Integer> depths = new HashMap<>();
    private final Set<String> path = new LinkedHashSet<>();

    RankSetup(Profile profile, DeployedSchema schema) {
        this.profile = profile;
        this.schema = schema;
    }

    private static Set<String> words(String text) {
        return Set.of(text.split("\\s+"));
    }

    /** As Vespa does, it follows only what a phase or a list of features asks for. */
    void check() throws ParseException {
        var wanted = new ArrayList<String>();
        for (String phase : List.of("first", "second")) wanted.addAll(profile.all("vespa.rank." + phase + "phase"));
        for (String list : List.of("match", "summary", "dump"))
            wanted.addAll(profile.all("vespa." + list + ".feature"));
        for (String feature : wanted) {
            int depth = depthOf(reference(feature));
            if (depth > MAX_DEPTH)
                throw refusal(feature + " is a chain of " + depth + " features, and Vespa allows " + MAX_DEPTH);
        }
    }

    /** Vespa lets a profile declare an input anew without a word, although the inherited first phase reads it too. */
    void checkInheritedInputs() {
        for (Profile parent : schema.ancestorsOf(profile.name)) {
            Set<String> read = profile.below(List.of(profile.phase("first")));
            if (!profile.phase("first").equals(parent.phase("first"))) continue;
            read.retainAll(parent.below(List.of(parent.phase("first"))));
            for (String feature : read) {
                if (!feature.startsWith("query(")) continue;
                var theirs = parent.inputType(Profile.argumentOf(feature));
                var ours = profile.inputType(Profile.argumentOf(feature));
                if (!ours.equals(theirs))
                    throw refusal("it declares " + feature + " as " + ours + ", but the first phase of " + parent.name
                            + " reads it as " + theirs);
            }
        }
    }

    private static Reference reference(String feature) throws ParseException {
        return ((ReferenceNode) new RankingExpression(feature).getRoot()).reference();
    }

    private int depthOf(Reference reference) throws ParseException {
        String feature = reference.toString();
        if (depths.containsKey(feature)) return depths.get(feature);
        if (!path.add(feature)) throw refusal(feature + " depends on itself");
        int below = 0;
        for (Reference read : readBy(reference)) below = Math.max(below, depthOf(read));
        path.remove(feature);
        depths.put(feature, below + 1);
        return below + 1;
    }

    private Set<Reference> readBy(Reference reference) throws ParseException {
        String name = reference.name(), feature = reference.toString();
        if (profile.function(feature) != null) return profile.reads(feature);
        if (name.equals("firstPhase")) return Set.of(reference(profile.phase("first")));
        if (name.equals("secondPhase") && profile.phase("second") != null)
            return Set.of(reference(profile.phase("second")));
        List<String> arguments = reference.arguments().expressions().stream()
                .map(argument -> argument.toString().replace("\"", "")).toList();
        boolean takesAField = OF_AN_INDEX.contains(name) || OF_A_FIELD.contains(name);
        boolean isKnown = OF_NOTHING.contains(name) || OF_ANY_FIELDS.contains(name)
                || (!arguments.isEmpty() && (takesAField || OF_SOMETHING.contains(name)));
        if (!isKnown) throw refusal(feature + " is neither a function of the profile nor a rank feature");
        if (takesAField) checkField(feature, arguments.get(0), OF_AN_INDEX.contains(name));
        if (OF_ANY_FIELDS.contains(name)) arguments.forEach(field -> checkField(feature, field, false));
        return Set.of();
    }

    private void checkField(String feature, String name, boolean needsIndex) {
        var field = schema.source.getField(name.split("\\.")[0]);
        if (field == null) throw refusal(feature + " reads the field " + name + ", which the schema lacks");
        if (needsIndex && !name.contains(".") && !schema.isStreamed && !field.doesIndexing())
            throw refusal(feature + " needs `indexing: index` in the field " + name);
    }

    private IllegalArgumentException refusal(String cause) {
        return new IllegalArgumentException("rank profile " + profile.name + " of " + schema.name + ": " + cause);
    }
}
