import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;

/** Logs in with the Secret entries in the working directory, and prints each protocol that worked. */
public class LogIn {
    public static void main(String[] arguments) throws Exception {
        logIn(Map.of(
            "bootstrap.servers", arguments[0],
            "security.protocol", "SASL_PLAINTEXT",
            "sasl.mechanism", "SCRAM-SHA-512",
            "sasl.jaas.config", Files.readString(Path.of("sasl.jaas.config"))));
        logIn(Map.of(
            "bootstrap.servers", arguments[1],
            "security.protocol", "SSL",
            "ssl.truststore.type", "PEM",
            "ssl.truststore.location", arguments[2],
            "ssl.keystore.type", "PKCS12",
            "ssl.keystore.location", "user.p12",
            "ssl.keystore.password", Files.readString(Path.of("user.password"))));
    }

    static void logIn(Map<String, Object> settings) throws Exception {
        try (Admin admin = Admin.create(settings)) {
            admin.listTopics().names().get();
            System.out.println(settings.get("security.protocol"));
        }
    }
}
