import com.yahoo.application.Application;
import com.yahoo.application.Networking;
import com.yahoo.vespa.config.search.DispatchNodesConfig;
import com.yahoo.vespa.model.search.IndexedSearchCluster;
import java.io.File;
import java.io.PrintStream;
import java.nio.file.Path;

/**
 * Vespa's own container for the application in the working directory, and a stand-in for its content node.
 * The arguments are a copy of the application to deploy, and a scratch folder. It runs until standard input ends.
 */
public class Cluster {
    static Deployment deployment;

    public static void main(String[] arguments) throws Exception {
        PrintStream out = System.out;
        System.setOut(System.err);
        try {
            deployment = new Deployment(new File(arguments[0]), Path.of(arguments[1]));
            var nodes = new DispatchNodesConfig.Builder();
            ((IndexedSearchCluster) deployment.model.getSearchClusters().get(0)).getConfig(nodes);
            new ContentNode(deployment, Documents.STORE).listen(nodes.build().node(0).port());
            Application.fromApplicationPackage(Path.of("").toAbsolutePath(), Networking.enable);
            out.println("ready");
            out.flush();
            System.in.readAllBytes();
        } catch (Throwable error) {
            error.printStackTrace();
        }
        Runtime.getRuntime().halt(0);
    }
}
