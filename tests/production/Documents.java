import com.yahoo.cloud.config.ClusterListConfig;
import com.yahoo.document.Document;
import com.yahoo.document.DocumentId;
import com.yahoo.document.config.DocumentmanagerConfig;
import com.yahoo.document.restapi.DocumentOperationExecutorConfig;
import com.yahoo.document.restapi.resource.DocumentV1ApiHandler;
import com.yahoo.documentapi.DocumentAccess;
import com.yahoo.documentapi.DocumentAccessParams;
import com.yahoo.documentapi.local.LocalDocumentAccess;
import com.yahoo.jdisc.Metric;
import com.yahoo.jdisc.Request;
import com.yahoo.jdisc.handler.AbstractRequestHandler;
import com.yahoo.jdisc.handler.ContentChannel;
import com.yahoo.jdisc.handler.ResponseHandler;
import com.yahoo.metrics.simple.MetricReceiver;
import com.yahoo.vespa.config.content.AllClustersBucketSpacesConfig;
import java.time.Clock;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Vespa's own /document/v1 handler, over Vespa's own store in memory where it would have the message bus. */
public class Documents extends AbstractRequestHandler {
    static final Map<DocumentId, Document> STORE = new ConcurrentHashMap<>();

    private final DocumentV1ApiHandler handler;

    public Documents(Metric metric) throws Exception {
        var model = Cluster.deployment.model;
        var types = model.getConfig(DocumentmanagerConfig.class, "");
        var access = new LocalDocumentAccess(new DocumentAccessParams().setDocumentmanagerConfig(types));
        // Neither the store nor the constructor that takes one is public.
        var documents = LocalDocumentAccess.class.getDeclaredField("documents");
        documents.setAccessible(true);
        documents.set(access, STORE);
        var constructor = DocumentV1ApiHandler.class.getDeclaredConstructor(
                Clock.class, Duration.class, Metric.class, MetricReceiver.class, DocumentAccess.class,
                DocumentmanagerConfig.class, DocumentOperationExecutorConfig.class, ClusterListConfig.class,
                AllClustersBucketSpacesConfig.class);
        constructor.setAccessible(true);
        handler = constructor.newInstance(
                Clock.systemUTC(), Duration.ofSeconds(5), metric, MetricReceiver.nullImplementation, access, types,
                new DocumentOperationExecutorConfig.Builder().build(), model.getConfig(ClusterListConfig.class, ""),
                model.getConfig(AllClustersBucketSpacesConfig.class, ""));
    }

    @Override
    public ContentChannel handleRequest(Request request, ResponseHandler responses) {
        return handler.handleRequest(request, responses);
    }
}
