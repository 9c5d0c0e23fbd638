#include "common/identity.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>

#include "common/endpoint.h"
#include "common/status.h"

namespace lineal {
namespace {

template <typename Object, typename Free>
std::unique_ptr<Object, Free> Own(Object* object, Free free) {
  return {object, free};
}

auto Reader(const std::string& text) {
  return Own(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
}

std::string Written(BIO* out) {
  char* data = nullptr;
  const auto size = BIO_get_mem_data(out, &data);
  return {data, static_cast<size_t>(size)};
}

}  // namespace

absl::StatusOr<Identity> GenerateIdentity() {
  const auto key = Own(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const auto certificate = Own(X509_new(), X509_free);
  X509* const x = certificate.get();
  const std::string name(kPinnedName);
  const auto host =
      Own(X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, ("DNS:" + name).c_str()),
          X509_EXTENSION_free);
  const auto out = Own(BIO_new(BIO_s_mem()), BIO_free);
  const auto secret = Own(BIO_new(BIO_s_mem()), BIO_free);
  // The dates are such that no clock can be wrong enough.
  const bool made =
      key != nullptr && X509_set_version(x, X509_VERSION_3) &&
      ASN1_INTEGER_set(X509_get_serialNumber(x), 1) &&
      ASN1_TIME_set_string_X509(X509_getm_notBefore(x), "19700101000000Z") &&
      ASN1_TIME_set_string_X509(X509_getm_notAfter(x), "99991231235959Z") &&
      X509_NAME_add_entry_by_txt(X509_get_subject_name(x), "CN", MBSTRING_ASC,
                                 reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0) &&
      X509_set_issuer_name(x, X509_get_subject_name(x)) && X509_add_ext(x, host.get(), -1) &&
      X509_set_pubkey(x, key.get()) && X509_sign(x, key.get(), EVP_sha256()) &&
      PEM_write_bio_X509(out.get(), x) &&
      PEM_write_bio_PrivateKey(secret.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  if (!made) return absl::InternalError("OpenSSL cannot make a certificate");
  return Identity{Written(out.get()), Written(secret.get())};
}

absl::StatusOr<std::string> ReadCertificates(const fs::path& path) {
  LINEAL_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  const auto in = Reader(text);
  const auto out = Own(BIO_new(BIO_s_mem()), BIO_free);
  while (const auto next = Own(PEM_read_bio_X509(in.get(), nullptr, nullptr, nullptr), X509_free)) {
    PEM_write_bio_X509(out.get(), next.get());
  }
  if (BIO_ctrl_pending(out.get()) == 0) return Invalid(path.native(), " holds no PEM certificate");
  return Written(out.get());
}

absl::StatusOr<Identity> ReadIdentity(const fs::path& certificates, const fs::path& key) {
  Identity identity;
  LINEAL_ASSIGN_OR_RETURN(identity.certificates, ReadCertificates(certificates));
  LINEAL_ASSIGN_OR_RETURN(identity.key, ReadFile(key));
  char no_password[] = "";
  const auto secret =
      Own(PEM_read_bio_PrivateKey(Reader(identity.key).get(), nullptr, nullptr, no_password),
          EVP_PKEY_free);
  if (secret == nullptr) return Invalid(key.native(), " holds no PEM key without a password");
  const auto first = Own(
      PEM_read_bio_X509(Reader(identity.certificates).get(), nullptr, nullptr, nullptr), X509_free);
  if (X509_check_private_key(first.get(), secret.get()) != 1) {
    return Invalid(key.native(), " is not the key of ", certificates.native());
  }
  return identity;
}

absl::StatusOr<Identity> KeepIdentity(const fs::path& path) {
  if (std::error_code error; !fs::exists(path, error) && !error) {
    LINEAL_ASSIGN_OR_RETURN(const Identity made, GenerateIdentity());
    LINEAL_RETURN_IF_ERROR(WritePrivateFile(path, made.certificates + made.key));
    LINEAL_RETURN_IF_ERROR(Sync(path));
  }
  return ReadIdentity(path, path);
}

}  // namespace lineal
