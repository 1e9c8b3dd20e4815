import com.fasterxml.jackson.databind.JsonNode;
import com.yahoo.document.DataType;
import com.yahoo.document.Document;
import com.yahoo.document.datatypes.Array;
import com.yahoo.document.datatypes.BoolFieldValue;
import com.yahoo.document.datatypes.FieldValue;
import com.yahoo.document.datatypes.NumericFieldValue;
import com.yahoo.document.datatypes.TensorFieldValue;
import com.yahoo.document.datatypes.WeightedSet;
import com.yahoo.searchlib.rankingexpression.Reference;
import com.yahoo.searchlib.rankingexpression.evaluation.Context;
import com.yahoo.searchlib.rankingexpression.evaluation.TensorValue;
import com.yahoo.searchlib.rankingexpression.evaluation.Value;
import com.yahoo.tensor.Tensor;
import com.yahoo.tensor.TensorAddress;
import com.yahoo.tensor.TensorType;
import com.yahoo.tensor.serialization.JsonFormat;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * One document under one query. As on a content node, each function is computed once, when it is first needed.
 *
 * Reading a feature follows searchlib/src/vespa/searchlib/features.
 */
class Hit extends Context {
    private static final Pattern ATTRIBUTE = Pattern.compile("attribute\\((\\w+)\\)");
    private static final Pattern TENSOR_FROM =
            Pattern.compile("tensorFrom(\\w+)\\(attribute\\((\\w+)\\),(\\w+)(?:,(\\w+))?\\)");

    private final Map<String, Value> values = new HashMap<>();
    private final Profile profile;
    private final Document document;
    private final Function<String, Object> inputs; // what the query sent as query(name), or null

    Hit(Profile profile, Document document, Function<String, Object> inputs) {
        this.profile = profile;
        this.document = document;
        this.inputs = inputs;
    }

    /** The value of a rank feature, or of a function of them, that only a content node could compute. */
    void give(String feature, JsonNode value) {
        Tensor tensor = value.isTextual() ? Tensor.from(Double.parseDouble(value.asText())) : JsonFormat.decode(
                TensorType.fromSpec(value.get("type").asText()),
                value.get("value").toString().getBytes(StandardCharsets.UTF_8));
        String function = Profile.call(feature.replaceFirst("\\(\\)$", ""));
        values.put(profile.function(function) == null ? key(feature) : function, new TensorValue(tensor));
    }

    private static String key(String feature) {
        return feature.replace(" ", "");
    }

    Tensor tensor(String feature) {
        return get(feature).asTensor();
    }

    Tensor phase(String phase) {
        Tensor score = tensor(profile.phase(phase));
        boolean isMovedLast = phase.equals("first") && !Double.isFinite(score.asDouble());
        return isMovedLast ? Tensor.from(Double.NEGATIVE_INFINITY) : score;
    }

    @Override
    public Value get(String name) {
        String feature = key(name);
        Value value = values.get(feature);
        if (value == null) values.put(feature, value = new TensorValue(compute(feature)));
        return value;
    }

    @Override
    public TensorType getType(Reference reference) {
        return get(reference.toString()).type();
    }

    @Override
    public String resolveBinding(String argument) {
        return argument;
    }

    private Tensor compute(String feature) {
        if (profile.function(feature) != null) return profile.function(feature).evaluate(this).asTensor();
        if (feature.startsWith("constant(")) return profile.constant(Profile.argumentOf(feature));
        if (feature.startsWith("query(")) return input(feature);
        if (feature.equals("firstPhase")) return tensor(profile.phase("first"));
        if (feature.equals("secondPhase") || feature.equals("relevanceScore"))
            return phase(profile.phase("second") == null ? "first" : "second");
        Matcher attribute = ATTRIBUTE.matcher(feature), labels = TENSOR_FROM.matcher(feature);
        if (attribute.matches()) return attribute(attribute.group(1));
        if (labels.matches())
            return labelled(valueOf(labels.group(2)), labels.group(1), labels.group(3), labels.group(4));
        throw new IllegalArgumentException("nothing provides the feature " + feature);
    }

    private Tensor input(String feature) {
        Object sent = inputs.apply(feature);
        if (sent instanceof Tensor tensor) return tensor;
        if (sent != null) return Tensor.from(Double.parseDouble(sent.toString()));
        TensorType type = profile.inputType(Profile.argumentOf(feature));
        String fallback = profile.property(feature);
        if (type.rank() == 0) return Tensor.from(fallback == null ? 0 : Double.parseDouble(fallback));
        return fallback == null ? blank(type) : Tensor.from(type, fallback);
    }

    /** A field that the schema computes or imports is not in the document. */
    private FieldValue valueOf(String field) {
        return document.getField(field) == null ? null : document.getFieldValue(field);
    }

    private Tensor attribute(String name) {
        FieldValue value = valueOf(name);
        TensorType type = profile.attributeType(name);
        if (type.rank() > 0)
            return value == null ? blank(type) : ((TensorFieldValue) value).getTensor().orElse(blank(type));
        if (document.getField(name) != null && document.getField(name).getDataType().equals(DataType.BOOL))
            return Tensor.from(value != null && ((BoolFieldValue) value).getBoolean() ? 1 : 0);
        boolean isNumber = value instanceof NumericFieldValue && !isUnset(value);
        return Tensor.from(isNumber ? ((NumericFieldValue) value).getNumber().doubleValue() : Double.NaN);
    }

    /** A single-valued attribute has no flag for "unset": the smallest integer and the empty string stand for it. */
    private static boolean isUnset(FieldValue value) {
        return value == null
                || List.of("", Byte.MIN_VALUE, Integer.MIN_VALUE, Long.MIN_VALUE).contains(value.getWrappedValue());
    }

    private static Tensor blank(TensorType type) {
        return Tensor.Builder.of(type).build();
    }

    private static Tensor labelled(FieldValue value, String kind, String key, String position) {
        var cell = position == null ? TensorType.Value.DOUBLE : TensorType.Value.FLOAT;
        var type = new TensorType.Builder(cell).mapped(key);
        TensorType built = position == null ? type.build() : type.mapped(position).build();
        Tensor.Builder tensor = Tensor.Builder.of(built);
        if (value instanceof WeightedSet<?> set) {
            if (!kind.equals("WeightedSet")) return tensor.build(); // tensorFromLabels does not read one
            for (var item : set.entrySet())
                tensor.cell(TensorAddress.ofLabels(item.getKey().toString()), item.getValue());
        } else if (value instanceof Array<?> items) {
            for (int index = 0; index < items.size(); index++) {
                var address = new TensorAddress.Builder(built).add(key, items.get(index).toString());
                tensor.cell((position == null ? address : address.add(position, String.valueOf(index))).build(), 1.0);
            }
        } else if (!isUnset(value)) {
            tensor.cell(TensorAddress.ofLabels(value.toString()), 1.0);
        }
        return tensor.build();
    }
}
