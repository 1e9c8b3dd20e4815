import ai.vespa.searchlib.searchprotocol.protobuf.SearchProtocol;
import com.google.protobuf.ByteString;
import com.google.protobuf.MessageLite;
import com.yahoo.compress.CompressionType;
import com.yahoo.compress.Compressor;
import com.yahoo.document.Document;
import com.yahoo.document.DocumentId;
import com.yahoo.document.datatypes.FieldValue;
import com.yahoo.io.GrowableByteBuffer;
import com.yahoo.jrt.DataValue;
import com.yahoo.jrt.ErrorCode;
import com.yahoo.jrt.Int32Value;
import com.yahoo.jrt.Int8Value;
import com.yahoo.jrt.Method;
import com.yahoo.jrt.Spec;
import com.yahoo.jrt.Supervisor;
import com.yahoo.jrt.Transport;
import com.yahoo.slime.BinaryFormat;
import com.yahoo.slime.Cursor;
import com.yahoo.slime.Slime;
import com.yahoo.tensor.Tensor;
import com.yahoo.tensor.serialization.TypedBinaryFormat;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.DoubleSummaryStatistics;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;

/** Speaks a content node's protocol. Every document matches, and is ranked by the judge with the deployed profile. */
class ContentNode {
    private static final int DEFAULT_RERANK_COUNT = 100;

    private final Deployment deployment;
    private final Map<DocumentId, Document> documents;

    private static class Ranked {
        Document document;
        Hit hit;
        double relevance;
    }

    private interface Handler {
        MessageLite answer(byte[] request) throws Exception;
    }

    ContentNode(Deployment deployment, Map<DocumentId, Document> documents) {
        this.deployment = deployment;
        this.documents = documents;
    }

    void listen(int port) throws Exception {
        var supervisor = new Supervisor(new Transport());
        supervisor.addMethod(method("ping", request -> SearchProtocol.MonitorReply.newBuilder()
                .setOnline(true).setActiveDocs(1).setTargetActiveDocs(1).build()));
        supervisor.addMethod(method("search", request -> search(SearchProtocol.SearchRequest.parseFrom(request))));
        supervisor.addMethod(method("getDocsums",
                request -> summaries(SearchProtocol.DocsumRequest.parseFrom(request))));
        supervisor.listen(new Spec("localhost", port));
    }

    private static Method method(String name, Handler handler) {
        return new Method("vespa.searchprotocol." + name, "bix", "bix", call -> {
            try {
                var given = call.parameters();
                byte[] reply = handler.answer(new Compressor().decompress(
                        given.get(2).asData(), CompressionType.valueOf(given.get(0).asInt8()), given.get(1).asInt32()))
                        .toByteArray();
                call.returnValues().add(new Int8Value(CompressionType.NONE.getCode()));
                call.returnValues().add(new Int32Value(reply.length));
                call.returnValues().add(new DataValue(reply));
            } catch (Exception error) {
                error.printStackTrace();
                call.setError(ErrorCode.METHOD_FAILED, error.toString());
            }
        });
    }

    private MessageLite search(SearchProtocol.SearchRequest request) {
        Profile profile = deployment.schema(request.getDocumentType()).profile(request.getRankProfile());
        Map<String, Object> inputs = new HashMap<>();
        for (var input : request.getRankPropertiesList())
            inputs.put("query(" + input.getName() + ")", input.getValues(0));
        for (var input : request.getTensorRankPropertiesList())
            inputs.put("query(" + input.getName() + ")", TypedBinaryFormat.decode(
                    Optional.empty(), GrowableByteBuffer.wrap(input.getValue().toByteArray())));
        List<Ranked> ranked = ranked(profile, request.getDocumentType(), inputs);

        var reply = SearchProtocol.SearchReply.newBuilder().setTotalHitCount(ranked.size())
                .setCoverageDocs(ranked.size()).setActiveDocs(ranked.size()).setTargetActiveDocs(ranked.size());
        List<String> features = profile.all("vespa.match.feature"), renames = profile.all("vespa.feature.rename");
        for (String feature : features)
            reply.addMatchFeatureNames(renames.contains(feature) ? renames.get(renames.indexOf(feature) + 1) : feature);
        for (Ranked one : ranked.stream().skip(request.getOffset()).limit(request.getHits()).toList()) {
            var hit = reply.addHitsBuilder().setGlobalId(globalId(one.document)).setRelevance(one.relevance);
            for (String feature : features) {
                Tensor value = one.hit.tensor(feature);
                if (value.type().rank() == 0) hit.addMatchFeaturesBuilder().setNumber(value.asDouble());
                else hit.addMatchFeaturesBuilder().setTensor(ByteString.copyFrom(TypedBinaryFormat.encode(value)));
            }
        }
        return reply.build();
    }

    private List<Ranked> ranked(Profile profile, String schema, Map<String, Object> inputs) {
        Comparator<Ranked> bestFirst = Comparator.<Ranked>comparingDouble(one -> -one.relevance)
                .thenComparing(one -> one.document.getId().toString());
        var ranked = new ArrayList<Ranked>();
        for (Document document : documents.values()) {
            if (!document.getDataType().getName().equals(schema)) continue;
            var one = new Ranked();
            one.document = document;
            one.hit = new Hit(profile, document, inputs::get);
            one.relevance = one.hit.phase("first").asDouble();
            ranked.add(one);
        }
        ranked.sort(bestFirst);
        if (profile.phase("second") != null) {
            String count = profile.property("vespa.hitcollector.heapsize");
            rerank(ranked, Math.min(ranked.size(), count == null ? DEFAULT_RERANK_COUNT : Integer.parseInt(count)));
            ranked.sort(bestFirst);
        }
        return ranked;
    }

    /** As searchlib's HitCollector does, it rescales the other hits to lie below the reranked ones. */
    private static void rerank(List<Ranked> ranked, int count) {
        DoubleSummaryStatistics before = new DoubleSummaryStatistics(), after = new DoubleSummaryStatistics();
        for (Ranked one : ranked.subList(0, count)) {
            before.accept(one.relevance);
            after.accept(one.relevance = one.hit.phase("second").asDouble());
        }
        if (before.getMin() <= after.getMin()) return;
        double scale = Math.max(after.getMax() - after.getMin(), 1) / Math.max(before.getMax() - before.getMin(), 1);
        for (Ranked one : ranked.subList(count, ranked.size()))
            one.relevance = (one.relevance - before.getMin()) * scale + after.getMin();
    }

    private MessageLite summaries(SearchProtocol.DocsumRequest request) {
        var slime = new Slime();
        Cursor summaries = slime.setObject().setArray("docsums");
        for (ByteString id : request.getGlobalIdsList()) {
            Document document =
                    documents.values().stream().filter(one -> globalId(one).equals(id)).findAny().orElseThrow();
            Cursor summary = summaries.addObject().setObject("docsum");
            summary.setString("documentid", document.getId().toString());
            // The container picks the fields that the schema puts into the summary.
            document.iterator().forEachRemaining(field -> write(summary, field.getKey().getName(), field.getValue()));
        }
        return SearchProtocol.DocsumReply.newBuilder()
                .setSlimeSummaries(ByteString.copyFrom(BinaryFormat.encode(slime))).build();
    }

    private static void write(Cursor summary, String name, FieldValue field) {
        Object value = field.getWrappedValue();
        if (value instanceof Tensor tensor) summary.setData(name, TypedBinaryFormat.encode(tensor));
        else if (value instanceof Float number) summary.setDouble(name, number);
        else if (value instanceof Double number) summary.setDouble(name, number);
        else if (value instanceof Number number) summary.setLong(name, number.longValue());
        else summary.setString(name, Objects.toString(value));
    }

    private static ByteString globalId(Document document) {
        return ByteString.copyFrom(document.getId().getGlobalId());
    }
}
